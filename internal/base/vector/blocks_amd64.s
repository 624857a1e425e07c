#include "textflag.h"

// The number of set bits in each value of four bits.
DATA nibbleCounts<>+0(SB)/8, $0x0302020102010100
DATA nibbleCounts<>+8(SB)/8, $0x0403030203020201
GLOBL nibbleCounts<>(SB), RODATA|NOPTR, $16

// A shuffle that makes two overlapping pairs of each three bytes: of bytes 0 to 11
// in the low half, and 4 to 15 in the high one.
DATA spread<>+0(SB)/8, $0x0504040302010100
DATA spread<>+8(SB)/8, $0x0b0a0a0908070706
DATA spread<>+16(SB)/8, $0x0908080706050504
DATA spread<>+24(SB)/8, $0x0f0e0e0d0c0b0b0a
GLOBL spread<>(SB), RODATA|NOPTR, $32

// A shuffle that drops the last byte of each word.
DATA gather<>+0(SB)/8, $0x0908060504020100
DATA gather<>+8(SB)/8, $0x808080800e0d0c0a
GLOBL gather<>(SB), RODATA|NOPTR, $16

#define REPEAT(word, x, y) \
	MOVL         word, AX; \
	VMOVD        AX, x;    \
	VPBROADCASTD x, y

// COUNT_BYTES replaces each byte by its number of set bits.
#define COUNT_BYTES(bytes, spare) \
	VPSRLW  $4, bytes, spare;    \
	VPAND   Y5, bytes, bytes;    \
	VPAND   Y5, spare, spare;    \
	VPSHUFB bytes, Y4, bytes;    \
	VPSHUFB spare, Y4, spare;    \
	VPADDB  spare, bytes, bytes

#define COMBINE(instruction) \
	MOVQ        dst_base+0(FP), DI;   \
	MOVQ        dst_len+8(FP), CX;    \
	MOVQ        a_base+24(FP), SI;    \
	MOVQ        b_base+48(FP), DX;    \
	XORQ        AX, AX;               \
block:                                \
	VMOVDQU     (DX)(AX*1), Y0;       \
	VMOVDQU     32(DX)(AX*1), Y1;     \
	instruction (SI)(AX*1), Y0, Y0;   \
	instruction 32(SI)(AX*1), Y1, Y1; \
	VMOVDQU     Y0, (DI)(AX*1);       \
	VMOVDQU     Y1, 32(DI)(AX*1);     \
	ADDQ        $64, AX;              \
	CMPQ        AX, CX;               \
	JB          block;                \
	VZEROUPPER

// func onesCountBlocks(data []byte) int
TEXT ·onesCountBlocks(SB), NOSPLIT, $0-32
	MOVQ           data_base+0(FP), SI
	MOVQ           data_len+8(FP), CX
	VBROADCASTI128 nibbleCounts<>(SB), Y4
	REPEAT($0x0f0f0f0f, X5, Y5)
	VPXOR          Y6, Y6, Y6
	VPXOR          Y7, Y7, Y7

block:
	VMOVDQU (SI), Y0
	VMOVDQU 32(SI), Y1
	COUNT_BYTES(Y0, Y2)
	COUNT_BYTES(Y1, Y3)
	VPADDB  Y1, Y0, Y0
	VPSADBW Y6, Y0, Y0
	VPADDQ  Y0, Y7, Y7
	ADDQ    $64, SI
	SUBQ    $64, CX
	JNZ     block

	VEXTRACTI128 $1, Y7, X0
	VPADDQ       X0, X7, X7
	VPSRLDQ      $8, X7, X0
	VPADDQ       X0, X7, X7
	VMOVQ        X7, AX
	MOVQ         AX, ret+24(FP)
	VZEROUPPER
	RET

// func andBlocks(dst, a, b []byte)
TEXT ·andBlocks(SB), NOSPLIT, $0-72
	COMBINE(VPAND)
	RET

// func orBlocks(dst, a, b []byte)
TEXT ·orBlocks(SB), NOSPLIT, $0-72
	COMBINE(VPOR)
	RET

// func xorBlocks(dst, a, b []byte)
TEXT ·xorBlocks(SB), NOSPLIT, $0-72
	COMBINE(VPXOR)
	RET

// func andNotBlocks(dst, a, b []byte)
TEXT ·andNotBlocks(SB), NOSPLIT, $0-72
	COMBINE(VPANDN)
	RET

// func raiseBlocks(values, packed []byte)
TEXT ·raiseBlocks(SB), NOSPLIT, $0-48
	MOVQ    values_base+0(FP), DI
	MOVQ    values_len+8(FP), CX
	MOVQ    packed_base+24(FP), SI
	VMOVDQU spread<>(SB), Y4
	REPEAT($0x00010010, X5, Y5)
	REPEAT($0x003f003f, X6, Y6)
	VPSLLW  $8, Y6, Y7

	// Once the first pair is multiplied by 16, each pair has two values in its top 12 bits.
half:
	VMOVDQU     (SI), X0
	VINSERTI128 $1, 8(SI), Y0, Y0
	VPSHUFB     Y4, Y0, Y0
	VPMULLW     Y5, Y0, Y0
	VPSRLW      $4, Y0, Y1
	VPSRLW      $2, Y0, Y0
	VPAND       Y6, Y1, Y1
	VPAND       Y7, Y0, Y0
	VPOR        Y1, Y0, Y0
	VPMAXUB     (DI), Y0, Y0
	VMOVDQU     Y0, (DI)
	ADDQ        $24, SI
	ADDQ        $32, DI
	SUBQ        $32, CX
	JNZ         half
	VZEROUPPER
	RET

// func packBlocks(values, packed []byte)
TEXT ·packBlocks(SB), NOSPLIT, $0-48
	MOVQ           values_base+0(FP), SI
	MOVQ           values_len+8(FP), CX
	MOVQ           packed_base+24(FP), DI
	VBROADCASTI128 gather<>(SB), Y4

	// Multiplying neighbours by 1 and 64, and then by 1 and 4096, joins them.
	REPEAT($0x40014001, X5, Y5)
	REPEAT($0x10000001, X6, Y6)

half:
	VMOVDQU      (SI), Y0
	VPMADDUBSW   Y5, Y0, Y0
	VPMADDWD     Y6, Y0, Y0
	VPSHUFB      Y4, Y0, Y0
	VEXTRACTI128 $1, Y0, X1
	VMOVDQU      X0, (DI)
	VMOVQ        X1, 12(DI)
	VPEXTRD      $2, X1, 20(DI)
	ADDQ         $32, SI
	ADDQ         $24, DI
	SUBQ         $32, CX
	JNZ          half
	VZEROUPPER
	RET

#define FOLD(lane, offset) \
	VPCLMULQDQ $0x00, X4, lane, X5;   \
	VPCLMULQDQ $0x11, X4, lane, lane; \
	VPXOR      offset(SI), X5, X5;    \
	VPXOR      X5, lane, lane

// func foldBlocks(folded *[blockBytes]byte, data []byte, factors *[2]uint64)
TEXT ·foldBlocks(SB), NOSPLIT, $0-40
	MOVQ    folded+0(FP), DI
	MOVQ    data_base+8(FP), SI
	MOVQ    data_len+16(FP), CX
	MOVQ    factors+32(FP), AX
	VMOVDQU (AX), X4
	VMOVDQU (DI), X0
	VMOVDQU 16(DI), X1
	VMOVDQU 32(DI), X2
	VMOVDQU 48(DI), X3

block:
	FOLD(X0, 0)
	FOLD(X1, 16)
	FOLD(X2, 32)
	FOLD(X3, 48)
	ADDQ $64, SI
	SUBQ $64, CX
	JNZ  block

	VMOVDQU X0, (DI)
	VMOVDQU X1, 16(DI)
	VMOVDQU X2, 32(DI)
	VMOVDQU X3, 48(DI)
	RET
