package control

import "github.com/holdfast-kv/holdfast/internal/protocol/message"

// ReportProxy tells one sentinel, leader or not, how a proxy fares. The sentinel keeps that
// in memory for holdfast status and its page, and decides nothing by it.
var ReportProxy = NewCall[message.ProxyReport, Nothing]("report-proxy")
