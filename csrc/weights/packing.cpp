#include "weights/packing.h"

#include "system/threads.h"

namespace plait {

const float* Packed::panels() {
    if (columns_begun_.load(std::memory_order_relaxed) < n_)
        in_parallel(tasks_for(double(k_ * n_) * work_of_moving_a_float), [this](int) { pack_remaining(); });
    while (columns_done_.load(std::memory_order_acquire) < n_) std::this_thread::yield();
    return panels_.data();
}

bool Packed::can_follow(const float* matrix, Index row_size) const {
    const Index first = b_.data - matrix;
    if (is_transposed()) return b_.row_stride == 1 && b_.column_stride == row_size && first + k_ <= row_size;
    return b_.row_stride == row_size && first + n_ <= row_size;
}

void Packed::repack_rows(Index begin, Index end) {
    const ProductKernels& kernel = product_kernels(precision_);
    end = std::min(end, is_transposed() ? n_ : k_);
    if (begin >= end) return;
    if (is_transposed()) {
        const Matrix columns{b_.data + begin * b_.column_stride, 1, b_.column_stride};
        return kernel.pack(columns, k_, end - begin, panels_.data() + begin * kernel.column_floats(k_));
    }
    for (Index left = 0; left < n_; left += kernel.panel) {
        const Index columns = std::min(kernel.panel, n_ - left);
        const Matrix rows{b_.data + begin * b_.row_stride + left, b_.row_stride, 1};
        float* panel = panels_.data() + left * kernel.column_floats(k_);
        kernel.pack(rows, end - begin, columns, panel + packed_size(begin, columns, precision_));
    }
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
