#include "texts.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "common/values.h"

namespace ingot_tools::harness {
namespace {

std::size_t find_mask(const ingot::Engine& engine) {
  const std::span<const ingot::TensorInfo> inputs = engine.inputs();
  const auto mask = std::ranges::find_if(
      inputs, [](const auto& input) { return lower_case(input.name).find("mask") != std::string::npos; });
  if (mask == inputs.end() || std::ranges::any_of(inputs, [](const auto& input) { return input.shape.size() != 2; })) {
    fail(
        "For bert, each of the engine's inputs must be a batch of tokens, and one must have \"mask\" in its name. "
        "ingot-mlperf-prepare --model=bert builds such an engine");
  }
  return mask - inputs.begin();
}

/// Packs each batch on the host, where its few bytes cost less than a kernel would.
class TextLane final : public Lane {
 public:
  TextLane(const Texts& texts, const Setup& setup)
      : texts_(texts),
        inference_(setup.inference),
        stream_(setup.copy_stream()),
        width_(texts.tables(0)[0].shape()[1]) {
    const ingot::Engine& engine = inference_->engine(setup.largest.engine);
    const ingot::Extents shape{setup.largest.size, width_};
    std::map<std::string, ingot::Extents> shapes;
    for (const ingot::TensorInfo& input : engine.inputs()) {
      if (texts.tables(0)[inputs_.size()].shape()[1] != width_) fail("--tensor_path: the inputs' lengths differ");
      shapes[input.name] = shape;
      packed_.push_back(ingot::Tensor::pinned(input.dtype, shape, engine.device()));
      inputs_.emplace_back(input.dtype, shape, engine.device());
    }
    const ingot::TensorInfo& output = engine.outputs()[0];
    const ingot::Extents logits = engine.output_shapes(shapes)[0].max;
    if (logits != ingot::Extents{shape[0], width_, 2}) {
      fail("For {} tokens the engine's first output, \"{}\", is {}. For bert it must have two logits for each token",
           shape_text(shape), output.name, shape_text(logits));
    }
    output_ = ingot::Tensor(output.dtype, logits, engine.device());
    host_output_ = ingot::Tensor::pinned(output.dtype, logits, engine.device());
  }

  std::vector<ingot::Tensor> run(const BatchSize& batch, std::span<const std::int32_t> table_rows) override {
    std::int64_t length = shortest(batch);
    for (const std::int32_t row : table_rows) length = std::max(length, texts_.length_of(row));
    const ingot::Tensor logits = run_at(length, batch, table_rows);
    std::vector<ingot::Tensor> responses;
    for (const std::int32_t row : table_rows)
      responses.push_back(leading(rows(logits, std::ssize(responses), 1), {texts_.length_of(row), 2}));
    return responses;
  }

  void rehearse(const BatchSize& batch) override { run_at(width_, batch, std::vector{0}); }

 private:
  /// The least length that the batch's profile takes.
  std::int64_t shortest(const BatchSize& batch) const {
    const ingot::Engine& engine = inference_->engine(batch.engine);
    const ingot::TensorInfo& input = engine.inputs()[0];
    if (engine.profiles().empty() || !engine.profiles()[batch.profile].contains(input.name)) return input.shape[1];
    return engine.profiles()[batch.profile].at(input.name).min[1];
  }

  ingot::Tensor run_at(std::int64_t length, const BatchSize& batch, std::span<const std::int32_t> table_rows) {
    std::vector<ingot::Tensor> inputs;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const ingot::Tensor packed = leading(packed_[i], {batch.size, length});
      for (std::int64_t slot = 0; slot < batch.size; ++slot) {
        const ingot::Tensor to = rows(packed, slot, 1);
        std::memcpy(to.data(), rows(texts_.tables(0)[i], table_rows[slot % table_rows.size()], 1).data(), to.bytes());
      }
      inputs.push_back(leading(inputs_[i], packed.shape()));
      inputs.back().copy_from(packed, stream_);
    }
    const ingot::Tensor output = leading(output_, {batch.size, length, 2});
    ingot::Context& context = inference_->enqueue(batch, inputs, output, stream_);
    ingot::Tensor logits = leading(host_output_, output.shape());
    logits.copy_from(output, stream_);
    stream_.synchronize();
    context.check();
    return logits;
  }

  const Texts& texts_;
  std::shared_ptr<Inference> inference_;
  ingot::Stream stream_;
  std::int64_t width_;
  std::vector<ingot::Tensor> packed_, inputs_;
  ingot::Tensor output_, host_output_;
};

}  // namespace

Texts::Texts(const Sources& sources)
    : Tables(sources, false), names_(sources.names), mask_(find_mask(sources.devices[0][0])) {
  if (sources.options.start_from_device)
    warn("--start_from_device has no effect: bert's batches are packed on the host");
}

std::unique_ptr<Lane> Texts::lane(std::size_t /*device*/, const Lane::Setup& setup) const {
  return std::make_unique<TextLane>(*this, setup);
}

void Texts::arrange(const Queue::iterator& first, const Queue::iterator& last) const {
  // The longest go first, so that the batch that is left part empty is the cheapest.
  std::ranges::sort(first, last, std::greater(), [this](const auto& sample) { return lengths_[row_of(sample.index)]; });
}

std::string Texts::description() const {
  return fmt::format("{}, of {:.1f} tokens on average", Tables::description(),
                     std::reduce(lengths_.begin(), lengths_.end(), 0.0) / lengths_.size());
}

void Texts::read_loaded() {
  Tables::read_loaded();
  lengths_.clear();
  for (const mlperf::QuerySampleIndex sample : loaded()) {
    const ingot::Tensor row = rows(tables(0)[mask_], row_of(sample), 1).to(ingot::DType::i32);
    const std::span<const std::int32_t> mask = row.values<std::int32_t>();
    lengths_.push_back(mask.rend() - std::find_if(mask.rbegin(), mask.rend(), std::identity()));
    if (lengths_.back() == 0) {
      fail("The mask of \"{}\" is all zeros. Check that --tensor_path lists the inputs in the engine's order",
           names_[sample]);
    }
  }
}

}  // namespace ingot_tools::harness
