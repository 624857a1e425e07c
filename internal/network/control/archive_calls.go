package control

import "github.com/holdfast-kv/holdfast/internal/protocol/message"

// ReportArchive is to an archiver, or a standby's follower, what ReportProxy is to a proxy.
var ReportArchive = NewCall[message.ArchiveReport, Nothing]("report-archive")
