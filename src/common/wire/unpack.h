/* What cordon-image and cordon-unpack agree on.
 *
 *     cordon-unpack layer MAX-BYTES BLOB-DIGEST TAR-DIGEST
 *
 * applies UNPACK_BLOB to UNPACK_ROOT, and prints the bytes that this took. A digest may be empty.
 *
 *     cordon-unpack describe
 *
 * prints what a plan needs to know of the tree, as JSON. An error is one line on stderr. */
#pragma once

#define UNPACK_BLOB "/blob"
#define UNPACK_ROOT "/image"

enum { UNPACK_EXIT_TOO_LARGE = 3 };
