package admin

import (
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/syntax"
)

// DocumentArguments writes those of a command without keys, as COMMAND DOCS has them.
func DocumentArguments(reply *resp.Writer, arguments []syntax.Argument) {
	(&documenter{reply: reply}).write(arguments)
}

// OperatingSystem is the field os of INFO.
func OperatingSystem() string { return operatingSystem() }
