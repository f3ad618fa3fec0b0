/* A keyed hash that runs at the speed of memory, to tell whether bytes have changed. */
#pragma once
#include <stdint.h>

/* A piece is hashed a block at a time, and then the blocks' hashes are hashed. */
enum { FINGERPRINT_BLOCK = 4096, FINGERPRINT_PIECE = 262144 };

/* A piece is at most FINGERPRINT_PIECE bytes, and gets two words of `hashes`. `key` is
 * FINGERPRINT_BLOCK random bytes for each of the two levels. */
void primdnn_fingerprint(const int64_t *addresses, const int64_t *sizes, int64_t pieces,
                         const uint64_t *key, uint64_t *hashes, int threads);
