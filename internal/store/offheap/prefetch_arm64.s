#include "textflag.h"

// func prefetch(first, last uintptr)
TEXT ·prefetch(SB), NOSPLIT, $0-16
	MOVD first+0(FP), R0
	MOVD last+8(FP), R1
	AND  $-64, R0

line:
	PRFM (R0), PLDL1KEEP
	ADD  $64, R0
	CMP  R1, R0
	BLS  line
	RET

// func prefetchForWrite(address uintptr)
TEXT ·prefetchForWrite(SB), NOSPLIT, $0-8
	MOVD address+0(FP), R0
	PRFM (R0), PSTL1KEEP
	RET

// func prefetchEach(refs []Ref, last uintptr)
TEXT ·prefetchEach(SB), NOSPLIT, $0-32
	MOVD refs_base+0(FP), R0
	MOVD refs_len+8(FP), R1
	MOVD last+24(FP), R2
	B    more

block:
	MOVD.P 8(R0), R3
	PRFM   (R3), PLDL1KEEP
	ADD    R2>>1, R3, R4
	PRFM   (R4), PLDL1KEEP
	ADD    R2, R3, R4
	PRFM   (R4), PLDL1KEEP

more:
	SUBS $1, R1
	BGE  block
	RET
