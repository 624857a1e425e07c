package rdb

import (
	"bufio"

	"github.com/holdfast-kv/holdfast/internal/types/codec/rdbio"
)

// Head reads only the auxiliary fields with which a snapshot begins.
func Head(r *bufio.Reader) (map[string]string, error) {
	l := readHead(r)
	return l.extras.Aux, l.Err
}

// Functions reads only the sources of the function libraries that follow those fields, as in a snapshot of ours.
func Functions(r *bufio.Reader) ([][]byte, error) {
	l := readHead(r)
	for l.Take(opFunction) {
		l.item(opFunction)
	}
	return l.extras.Functions, l.Err
}

func readHead(r *bufio.Reader) *loader {
	l := &loader{Decoder: rdbio.NewDecoder(r), extras: Extras{Aux: map[string]string{}}}
	for l.header(); l.Take(rdbio.OpAux); {
		l.item(rdbio.OpAux)
	}
	return l
}
