// Products over windows as matrix products, which read each window where it lies.
#pragma once

#include "instructions/windows/planes.h"

namespace plait::direct {

void write_results(const WindowProduct& product, Planes planes);
// If the gradient `is_sparse`, these pass over its zeros.
void add_to_windows(const WindowProduct& product, Planes planes, bool is_sparse);
void add_to_filters(const WindowProduct& product, Planes planes, bool is_sparse);

}  // namespace plait::direct
