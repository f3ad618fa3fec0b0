/* The hash is NH (Black et al., "UMAC", 1999). Over the choice of key, two different blocks of one
 * length have the same hash with a probability of at most 2^-64. */
#include "fingerprint.h"
#include "machine.h"
#include "pool.h"
#include "runtime.h"
#include <string.h>

typedef unsigned __int128 hash;

struct task {
    const int64_t *addresses, *sizes;
    const uint64_t *key;
    uint64_t *hashes;
};

static inline hash term(const char *bytes, int64_t count, const uint64_t *key)
{
    uint64_t words[2] = {0, 0};
    memcpy(words, bytes, (size_t)count);
    return (hash)(words[0] + key[0]) * (words[1] + key[1]);
}

static hash block_hash(const char *bytes, int64_t size, const uint64_t *key)
{
    hash even = 0, odd = 0;
    for (; size >= 64; size -= 64, bytes += 64, key += 8) {
        __builtin_prefetch(bytes + 1024);
        even += term(bytes, 16, key);
        odd += term(bytes + 16, 16, key + 2);
        even += term(bytes + 32, 16, key + 4);
        odd += term(bytes + 48, 16, key + 6);
    }
    for (; size > 0; size -= 16, bytes += 16, key += 2)
        even += term(bytes, size < 16 ? size : 16, key);
    return even + odd;
}

static void hash_piece(void *arg, int thread, int64_t piece)
{
    (void)thread;
    const struct task *task = arg;
    const char *bytes = (const char *)(uintptr_t)task->addresses[piece];
    hash blocks[FINGERPRINT_PIECE / FINGERPRINT_BLOCK];
    int64_t count = 0;
    for (int64_t left = task->sizes[piece]; left > 0; left -= FINGERPRINT_BLOCK, count++)
        blocks[count] = block_hash(bytes + count * FINGERPRINT_BLOCK,
                                   left < FINGERPRINT_BLOCK ? left : FINGERPRINT_BLOCK, task->key);
    hash whole = block_hash((const char *)blocks, count * 16, task->key + FINGERPRINT_BLOCK / 8);
    memcpy(task->hashes + 2 * piece, &whole, sizeof whole);
}

void primdnn_fingerprint(const int64_t *addresses, const int64_t *sizes, int64_t pieces,
                         const uint64_t *key, uint64_t *hashes, int threads)
{
    struct task task = {addresses, sizes, key, hashes};
    int limit = primdnn_thread_limit();
    pool_run(hash_piece, &task, pieces, limit && limit < threads ? limit : threads,
             float_mode_for(0));
}
