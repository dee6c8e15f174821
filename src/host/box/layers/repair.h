/* Finding what a power cut did to a sealed layer. */
#pragma once

#include "host/box/layers/scan.h"

/* Compares the layer that `scan` names with its index, and marks in the index what is torn. A lost
 * index is made anew. Returns 1 if this or an earlier check found damage, else 0. */
int box_layer_repair(const struct box_scan *scan, struct error *err);
