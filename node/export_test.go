package node

// RunOn is Run on another disk.
var RunOn = run
