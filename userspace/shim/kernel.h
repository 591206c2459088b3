/* SPDX-License-Identifier: GPL-2.0 */
/* As much of the kernel's vocabulary as its plain files use, for building them in user space. */
#ifndef LOOM_SHIM_KERNEL_H
#define LOOM_SHIM_KERNEL_H

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;

#define __packed __attribute__((packed))
#define likely(x) (x)
#define unlikely(x) (x)
#define READ_ONCE(x) (x)
#define WRITE_ONCE(x, value) ((x) = (value))
#define EXPORT_SYMBOL_GPL(symbol)

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define BIT(n) (1UL << (n))
#define BIT_ULL(n) (1ULL << (n))
#define GENMASK(high, low) ((~0UL >> (63 - (high))) & (~0UL << (low)))
#define FIELD_GET(mask, value) (((value) & (mask)) >> __builtin_ctzll(mask))
#define FIELD_PREP(mask, value) (((u64)(value) << __builtin_ctzll(mask)) & (mask))
#define ALIGN(x, a) (((x) + (a) - 1) / (a) * (a))
#define DIV_ROUND_UP(x, d) (((x) + (d) - 1) / (d))
#ifndef __cplusplus
#define fallthrough __attribute__((fallthrough))
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))
#define min_t(type, a, b) min((type)(a), (type)(b))
#define max_t(type, a, b) max((type)(a), (type)(b))
#endif

#define LOOM_BYTE_ORDER(bits)                                                             \
  static inline u##bits cpu_to_be##bits(u##bits value) { return htobe##bits(value); }     \
  static inline u##bits be##bits##_to_cpu(u##bits value) { return be##bits##toh(value); } \
  static inline u##bits get_unaligned_be##bits(const void* from) {                        \
    u##bits value;                                                                        \
    memcpy(&value, from, sizeof(value));                                                  \
    return be##bits##toh(value);                                                          \
  }                                                                                       \
  static inline void put_unaligned_be##bits(u##bits value, void* to) {                    \
    value = htobe##bits(value);                                                           \
    memcpy(to, &value, sizeof(value));                                                    \
  }
LOOM_BYTE_ORDER(16)
LOOM_BYTE_ORDER(32)
LOOM_BYTE_ORDER(64)

#endif
