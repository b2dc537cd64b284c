/* The cache directory and its small files. Results are as in fault.h. */
#pragma once

#include "cache/store_types.h"

#define FORMAT_VERSION 2
#define SECRET_SIZE 32

/* Makes it, and its missing parents, private to the user. */
int directory_make(const char *dir);

/* Whoever opens, makes or renames a file there holds this lock. Waits a few seconds at most.
 * Closing `fd` unlocks; it also stands for the directory in the calls below. */
int directory_lock(const char *dir, int *fd);

/* Takes flock() on a file, alone, within the same time. 0, FAULT_BUSY or an errno value. */
int lock_alone(int fd);

/* Replaces a small file in one step. 0 or an errno value. */
int directory_write_file(int dir_fd, const char *name, const void *bytes, size_t size);

/* 0, FAULT_NEWER, FAULT_FORMAT or an errno value. Sets `version`, which may be an older one. */
int directory_check_format(int fd, int *version);
int directory_write_format(int fd);

/* Marks an older store as ours, so that the programs that wrote it no longer open it. */
int directory_upgrade_format(int fd);

/* Sets `secret` to the directory's. With `replaces`, or if that has none yet, saves it there. */
int directory_share_secret(const char *dir, uint8_t secret[SECRET_SIZE], bool replaces);

/*
 * A store that has missed a write, because it could not be written, is marked as outdated. The mark
 * is a date on its format file, which the owner can set without the right to write or any free
 * space. On a read-only file system, or for a newer format, it is a file in `state_dir` that is
 * named after the store.
 */
int directory_mark_outdated(const struct store_options *store);
bool directory_is_outdated(const struct store_options *store);
void directory_clear_outdated(const struct store_options *store);

/* Commits are not synced, so a machine that goes down may take invalidations with it. This notes on
 * the disk that there are such in this boot, which makes the store outdated in any other. */
void directory_note_unsynced(const char *dir);
bool directory_is_unsynced(const char *dir);
void directory_note_synced(const char *dir);
