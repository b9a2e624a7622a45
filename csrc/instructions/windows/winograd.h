// Products over windows of 3 x 3 by Winograd's algorithm, which takes 36 multiplications for a tile of 4 x 4 results
// in place of 144. The tiles are transformed, and then there is one matrix product for each of their 36 points.
#pragma once

#include "instructions/windows/planes.h"

namespace plait::winograd {

// It depends on the plane's shape alone, so a result has the same bits in any batch.
bool pays(const WindowProduct& product, const Plane& plane);

void write_results(const WindowProduct& product, Planes planes);
void add_to_windows(const WindowProduct& product, Planes planes);
void add_to_filters(const WindowProduct& product, Planes planes);

}  // namespace plait::winograd
