#include "textflag.h"

#define AND_NOT(b, a, to) \
	VAND a, b, b; \
	VEOR b, a, to

#define COMBINE(instruction) \
	MOVD   dst_base+0(FP), R0;                       \
	MOVD   dst_len+8(FP), R1;                        \
	MOVD   a_base+24(FP), R2;                        \
	MOVD   b_base+48(FP), R3;                        \
block:                                               \
	VLD1.P 64(R2), [V0.B16, V1.B16, V2.B16, V3.B16]; \
	VLD1.P 64(R3), [V4.B16, V5.B16, V6.B16, V7.B16]; \
	instruction(V4.B16, V0.B16, V0.B16);             \
	instruction(V5.B16, V1.B16, V1.B16);             \
	instruction(V6.B16, V2.B16, V2.B16);             \
	instruction(V7.B16, V3.B16, V3.B16);             \
	VST1.P [V0.B16, V1.B16, V2.B16, V3.B16], 64(R0); \
	SUBS   $64, R1;                                  \
	BNE    block

#define BOTH(b, a, to) VAND b, a, to
#define EITHER(b, a, to) VORR b, a, to
#define ONE(b, a, to) VEOR b, a, to

// func onesCountBlocks(data []byte) int
TEXT ·onesCountBlocks(SB), NOSPLIT, $0-32
	MOVD data_base+0(FP), R0
	MOVD data_len+8(FP), R1
	VEOR V7.B16, V7.B16, V7.B16

block:
	VLD1.P  64(R0), [V0.B16, V1.B16, V2.B16, V3.B16]
	VCNT    V0.B16, V0.B16
	VCNT    V1.B16, V1.B16
	VCNT    V2.B16, V2.B16
	VCNT    V3.B16, V3.B16
	VADD    V1.B16, V0.B16, V0.B16
	VADD    V3.B16, V2.B16, V2.B16
	VADD    V2.B16, V0.B16, V0.B16
	VUADDLV V0.B16, V0
	VADD    V0.D2, V7.D2, V7.D2
	SUBS    $64, R1
	BNE     block

	VMOV V7.D[0], R0
	MOVD R0, ret+24(FP)
	RET

// func andBlocks(dst, a, b []byte)
TEXT ·andBlocks(SB), NOSPLIT, $0-72
	COMBINE(BOTH)
	RET

// func orBlocks(dst, a, b []byte)
TEXT ·orBlocks(SB), NOSPLIT, $0-72
	COMBINE(EITHER)
	RET

// func xorBlocks(dst, a, b []byte)
TEXT ·xorBlocks(SB), NOSPLIT, $0-72
	COMBINE(ONE)
	RET

// func andNotBlocks(dst, a, b []byte)
TEXT ·andNotBlocks(SB), NOSPLIT, $0-72
	COMBINE(AND_NOT)
	RET

// func raiseBlocks(values, packed []byte)
TEXT ·raiseBlocks(SB), NOSPLIT, $0-48
	MOVD  values_base+0(FP), R0
	MOVD  values_len+8(FP), R1
	MOVD  packed_base+24(FP), R2
	VMOVI $63, V16.B16

block:
	// V0 to V2 get the first, second and third of each three bytes, and V4 to V7 the four values.
	VLD3.P 48(R2), [V0.B16, V1.B16, V2.B16]
	VLD4   (R0), [V4.B16, V5.B16, V6.B16, V7.B16]
	VUSHR  $6, V0.B16, V17.B16
	VSLI   $2, V1.B16, V17.B16
	VUSHR  $4, V1.B16, V18.B16
	VSLI   $4, V2.B16, V18.B16
	VUSHR  $2, V2.B16, V19.B16
	VAND   V16.B16, V0.B16, V0.B16
	VAND   V16.B16, V17.B16, V17.B16
	VAND   V16.B16, V18.B16, V18.B16
	VUMAX  V0.B16, V4.B16, V4.B16
	VUMAX  V17.B16, V5.B16, V5.B16
	VUMAX  V18.B16, V6.B16, V6.B16
	VUMAX  V19.B16, V7.B16, V7.B16
	VST4.P [V4.B16, V5.B16, V6.B16, V7.B16], 64(R0)
	SUBS   $64, R1
	BNE    block
	RET

// func packBlocks(values, packed []byte)
TEXT ·packBlocks(SB), NOSPLIT, $0-48
	MOVD values_base+0(FP), R0
	MOVD values_len+8(FP), R1
	MOVD packed_base+24(FP), R2

block:
	VLD4.P 64(R0), [V0.B16, V1.B16, V2.B16, V3.B16]
	VSLI   $6, V1.B16, V0.B16
	VUSHR  $2, V1.B16, V1.B16
	VSLI   $4, V2.B16, V1.B16
	VUSHR  $4, V2.B16, V2.B16
	VSLI   $2, V3.B16, V2.B16
	VST3.P [V0.B16, V1.B16, V2.B16], 48(R2)
	SUBS   $64, R1
	BNE    block
	RET

#define FOLD(lane, next) \
	VPMULL  lane.D1, V16.D1, V17.Q1;     \
	VPMULL2 lane.D2, V16.D2, lane.Q1;    \
	VEOR    next.B16, V17.B16, V17.B16;  \
	VEOR    V17.B16, lane.B16, lane.B16

// func foldBlocks(folded *[blockBytes]byte, data []byte, factors *[2]uint64)
TEXT ·foldBlocks(SB), NOSPLIT, $0-40
	MOVD folded+0(FP), R0
	MOVD data_base+8(FP), R1
	MOVD data_len+16(FP), R2
	MOVD factors+32(FP), R3
	VLD1 (R3), [V16.D2]
	VLD1 (R0), [V0.B16, V1.B16, V2.B16, V3.B16]

block:
	VLD1.P 64(R1), [V4.B16, V5.B16, V6.B16, V7.B16]
	FOLD(V0, V4)
	FOLD(V1, V5)
	FOLD(V2, V6)
	FOLD(V3, V7)
	SUBS   $64, R2
	BNE    block

	VST1 [V0.B16, V1.B16, V2.B16, V3.B16], (R0)
	RET
