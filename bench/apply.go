package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

const applyHeading = `| Work | Target | Two cores against one (spread) | Thousand writes/s on one core, and on two |
|---|---|---|---|
`

var applyRow = row{name: "A replica applies its log", target: "≥ 1.5", fill: stringKeys, requests: 2 * keyCount}

// measureApply compares Holdfast with itself: a replica on one core, and one on two.
func measureApply(ctx context.Context, p plan, r row, _ [2]*server) (string, error) {
	var rates [2][]float64
	for n := range p.rounds {
		for turn := range rates {
			side := (n + turn) % len(rates)
			took, err := timeCatchUp(ctx, p, r, []string{serverCore, serverCore + "," + loadCore}[side])
			if err != nil {
				return "", err
			}
			rates[side] = append(rates[side], float64(r.requests)/took.Seconds()/1000)
		}
	}
	return fmt.Sprintf("%s | %.0f, %.0f", r.verdict(ratiosOf(rates[1], rates[0])), median(rates[0]), median(rates[1])), nil
}

// timeCatchUp freezes a replica while its master takes writes, and times how long it then needs for them.
func timeCatchUp(ctx context.Context, p plan, r row, cores string) (time.Duration, error) {
	node := filepath.Join(p.binaries, "holdfast-node")
	master, err := startOn(ctx, loadCore, node, func(string) []string { return []string{"--save", "", "--repl-backlog-size", "1gb"} })
	defer master.stop()
	if err == nil {
		err = master.load(ctx, r.fill)
	}
	if err != nil {
		return 0, err
	}
	replica, err := startOn(ctx, cores, node, func(string) []string { return []string{"--save", "", "--replicaof", "127.0.0.1", master.port} })
	defer replica.stop()
	if err == nil {
		err = errors.Join(replica.awaitInfo(ctx, "master_link_status", "up"), master.catchUp(ctx), syscall.Kill(replica.pid, syscall.SIGSTOP))
	}
	if err == nil {
		_, err = runGenerator(ctx, master, "-c", "4", "-P", "200", "-n", strconv.Itoa(r.requests), "-r", strconv.Itoa(r.fill.count), "SET", "key:__rand_int__", value)
	}
	if err != nil {
		return 0, err
	}
	began := time.Now()
	err = errors.Join(syscall.Kill(replica.pid, syscall.SIGCONT), master.catchUp(ctx))
	return time.Since(began), err
}
