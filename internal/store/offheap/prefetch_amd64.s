#include "textflag.h"

// func prefetch(first, last uintptr)
TEXT ·prefetch(SB), NOSPLIT, $0-16
	MOVQ first+0(FP), AX
	MOVQ last+8(FP), BX
	ANDQ $-64, AX

line:
	PREFETCHT0 (AX)
	ADDQ       $64, AX
	CMPQ       AX, BX
	JLS        line
	RET

// func prefetchForWrite(address uintptr)
TEXT ·prefetchForWrite(SB), NOSPLIT, $0-8
	MOVQ address+0(FP), AX

	// PREFETCHW (AX), which the assembler does not know.
	BYTE $0x0F; BYTE $0x0D; BYTE $0x08
	RET

// func prefetchEach(refs []Ref, last uintptr)
TEXT ·prefetchEach(SB), NOSPLIT, $0-32
	MOVQ refs_base+0(FP), SI
	MOVQ refs_len+8(FP), CX
	MOVQ last+24(FP), BX
	MOVQ BX, DX
	SHRQ $1, DX
	JMP  more

block:
	MOVQ       (SI), AX
	PREFETCHT0 (AX)
	PREFETCHT0 (AX)(DX*1)
	PREFETCHT0 (AX)(BX*1)
	ADDQ       $8, SI

more:
	SUBQ $1, CX
	JGE  block
	RET
