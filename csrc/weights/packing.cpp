#include "weights/packing.h"

#include "system/threads.h"

namespace plait {

const float* Packed::panels() {
    if (columns_begun_.load(std::memory_order_relaxed) < n_)
        in_parallel(tasks_for(double(k_ * n_) * work_of_moving_a_float), [this](int) { pack_remaining(); });
    while (columns_done_.load(std::memory_order_acquire) < n_) std::this_thread::yield();
    return panels_.data();
}

void Packed::pack_remaining() {
    const ProductKernels& kernel = product_kernels(precision_);
    for (;;) {
        const Index left = columns_begun_.fetch_add(kernel.panel);
        if (left >= n_) return;
        const Index columns = std::min(kernel.panel, n_ - left);
        const Matrix b{b_.data + left * b_.column_stride, b_.row_stride, b_.column_stride};
        kernel.pack(b, k_, columns, panels_.data() + left * kernel.column_floats(k_));
        columns_done_ += columns;
    }
}

}  // namespace plait
