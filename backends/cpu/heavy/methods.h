// The ways to run a heavy operation. Each has a test of whether it can run a task for all values of its
// symbols, and a loader that does whatever does not depend on them.
#pragma once

#include "plan/backend.h"

namespace ingot::cpu {

/// Kernel::bind, for a task that is not empty. The task that it was loaded for must outlive it.
using Binder = std::function<BoundKernel(const Bindings& symbols, int threads)>;
/// As in Executor::load.
using Constants = std::span<const void* const>;

/// MatMul, and Conv without groups, with constant weights: one matrix product over packed panels.
bool suits_direct(const Task& task);
Binder load_direct(const Task& task, Constants constants);

/// 3x3 Conv with strides of 1 and constant weights, with a quarter of the multiplications.
bool suits_winograd(const Task& task);
Binder load_winograd(const Task& task, Constants constants);

/// MatMul and Conv of i8 or u8 by constant i8 weights, summed exactly in 32 bits.
bool suits_integer(const Task& task);
/// An FP32 Conv over so few channels that gathering its patches would take as long as multiplying them.
bool suits_image(const Task& task);
/// For either of those two.
Binder load_in_place(const Task& task, Constants constants);

/// Any MatMul, and Conv in up to three dimensions. Only in a build with INGOT_ONEDNN.
std::string onednn_version();
bool suits_onednn(const Task& task);
Binder load_onednn(const Task& task, Constants constants);

/// Attention, a few rows of one head at a time, so that the scores never leave the cache.
bool suits_attention(const Task& task);
Binder load_attention(const Task& task, Constants constants);

/// A Softmax along a long and contiguous last axis of FP32, with one exponential for each element.
bool suits_softmax(const Task& task);
Binder load_softmax(const Task& task, Constants constants);

/// A max Pool of i8 or u8, with its channels last.
bool suits_code_pool(const Task& task);
Binder load_code_pool(const Task& task, Constants constants);

bool suits_packed_product(const Task& task);
Binder load_packed_product(const Task& task, Constants constants);

}  // namespace ingot::cpu
