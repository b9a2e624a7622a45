#include "weights/waiting_products.h"

#include <algorithm>

#include "instructions/arithmetic.h"

namespace plait {
namespace {

constexpr Index tall_enough = 64;  // rows for which a product repays its pass over the gradient
constexpr Index most_rows = 192;
constexpr Index rows_for_worker = 96;  // fewer, so that it starts sooner
constexpr std::size_t most_products = 64;
constexpr double most_work_for_worker = 32e6;  // a larger product is quicker when all the threads share it

Product of_rows(Product p, const Block& a, const Block& b) {
    p.a = {a.data(), 1, p.m};
    p.b = {b.data(), p.n, 1};
    return p;
}

}  // namespace

bool WaitingProducts::add(const Product& p) {
    if (p.k >= tall_enough || p.a.row_stride != 1 || p.b.column_stride != 1) return false;
    Waiting* waiting = find_or_add(p);
    if (!waiting) return false;
    Index& filled = waiting->product.k;
    for (Index row = 0; row < p.k; ++row) {
        std::copy_n(p.a.data + row * p.a.column_stride, p.m, waiting->filling.a.data() + filled * p.m);
        std::copy_n(p.b.data + row * p.b.row_stride, p.n, waiting->filling.b.data() + filled * p.n);
        if (++filled == waiting->room) multiply_full(*waiting);
    }
    return true;
}

// Null if there are too many.
WaitingProducts::Waiting* WaitingProducts::find_or_add(const Product& p) {
    for (Waiting& waiting : waiting_) {
        const Product& known = waiting.product;
        if (known.c == p.c && known.m == p.m && known.n == p.n && known.c_stride == p.c_stride &&
            known.precision == p.precision)
            return &waiting;
    }
    if (waiting_.size() == most_products) return nullptr;
    const int workers = thread_count() - 1;
    const bool for_worker = workers && double(rows_for_worker * p.m * p.n) * workers <= most_work_for_worker;
    const Index room = for_worker ? rows_for_worker : most_rows;
    Waiting fresh{p, for_worker, room, {Block(room * p.m), Block(room * p.n)}};
    fresh.product.k = 0;
    return &waiting_.emplace_back(std::move(fresh));
}

void WaitingProducts::multiply_full(Waiting& waiting) {
    wait_for_worker();
    const Product p = of_rows(waiting.product, waiting.filling.a, waiting.filling.b);
    waiting.product.k = 0;
    if (!waiting.for_worker || is_in_task()) return multiply(p);
    if (!waiting.given.a.data()) waiting.given = {Block(waiting.room * p.m), Block(waiting.room * p.n)};
    std::swap(waiting.filling, waiting.given);
    job_ = std::make_unique<Job>([p] { multiply(p); });
}

void WaitingProducts::finish() {
    wait_for_worker();
    for (const Waiting& waiting : waiting_)
        if (waiting.product.k) multiply(of_rows(waiting.product, waiting.filling.a, waiting.filling.b));
    waiting_.clear();
}

}  // namespace plait
