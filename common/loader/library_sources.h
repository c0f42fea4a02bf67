/* Choosing whether each library of a bundle is copied or shared. bundle.h describes the sources. */
#pragma once

#include "common/loader/bundle.h"

/*
 * Sets the source of each library from `first_added` on. On entry, a library that could be shared
 * has SOURCE_FILE, and the others have SOURCE_COPY or SOURCE_RUNTIME. `images` has a view of each
 * object, which is empty for the runtime. The caller must then read the copies into the bundle.
 */
void library_sources_choose(Wsd__Bundle *bundle, const struct image *images, size_t first_added);
