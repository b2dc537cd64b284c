/*
 * What can go wrong below the store. Functions there return 0, an errno value, an LMDB code or one
 * of the codes here.
 *
 * LMDB trusts its pages: a damaged one makes it assert or read wild addresses, and a truncated file
 * raises SIGBUS. So the store's own code touches the map only under fault_guard(), and the bytes
 * that it hands out are covered by fault_protect().
 */
#pragma once

#include <lmdb.h>

#include "base/span.h"

enum {
    FAULT_CRASHED = -1,  /* the guarded work was cut short */
    FAULT_CHECKSUM = -2, /* bytes are not the ones that were written */
    FAULT_FORMAT = -3,   /* the format file is missing or garbled */
    FAULT_NEWER = -4,    /* the format is newer than ours */
    FAULT_BUSY = -5,     /* another process keeps the directory or the file locked */
    FAULT_REPLACED = -6, /* the directory no longer holds the file that is open */
};

/* Whether the store is damaged, and must be replaced by an empty one. */
bool fault_is_damage(int rc);

/* Whether the file may have been unable to grow. LMDB reports a short write as EIO. */
bool fault_is_lack_of_space(int rc);

const char *fault_text(int rc);

/* Installs the signal handlers. A signal outside a guard does what it did before. */
void fault_install(void);

/* For mdb_env_set_assert(). */
void fault_on_assert(MDB_env *env, const char *message);

/* Returns what `work` returns, or FAULT_CRASHED. Makes no system call. Guards may nest. */
int fault_guard(int (*work)(void *context), void *context);

/* Until fault_unprotect(), a SIGBUS that this thread meets in `bytes` outside a guard replaces the
 * missing page with zeros. All the spans given meanwhile must lie in one map. */
void fault_protect(struct span bytes);

bool fault_replaced_page(void);

/* Returns false if any page was replaced. */
bool fault_unprotect(void);
