/* The least budget with which an answer can be read to its end. Private to this folder. */
#pragma once

#include "normalize/view/cut.h"

/*
 * The least budget that holds a cut first view and every page after it, or the options' budget if
 * that is more. It does not depend on cursors or timing, so it holds when the call is made again.
 */
size_t minimum_for_cuts(struct cutter *cutter);
