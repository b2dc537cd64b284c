/* Splits a text into blocks, in order. */
#pragma once

#include "normalize/text/block.h"

struct block_reader {
    struct span rest;
    struct block block;
    const char *json_from; /* a scan for JSON has already failed on everything before this */
};

/* for (struct block_reader b = block_reader_of(text); block_next(&b);) visits each b.block. */
struct block_reader block_reader_of(struct span text);
bool block_next(struct block_reader *reader);
