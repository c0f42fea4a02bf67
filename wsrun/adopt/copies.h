/*
 * A process may hold several copies of a library, and a function that stands in for one of theirs
 * is not told which it was called for. So it is defined once for each number that a copy may have.
 */
#pragma once

#define MOST_COPIES 8

#define FOR_EACH_COPY(macro) macro(0) macro(1) macro(2) macro(3) macro(4) macro(5) macro(6) macro(7)
