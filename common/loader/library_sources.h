/* Choosing whether each library of a bundle is copied or shared. bundle.h describes the sources. */
#pragma once

#include "common/loader/bundle.h"

/*
 * Sets the source of each library from `first_added` on. On entry, a library that could be shared
 * is a file, and the others are copies or the runtime. `images` has a view of each object, which is
 * empty for the runtime. No copy's contents are read here.
 */
void library_sources_choose(Wsd__Bundle *bundle, const struct image *images, size_t first_added);
