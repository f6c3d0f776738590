#include "build/writer.h"

namespace ingot::nv {
namespace {

Name attention(Writer& w) {
  if (w.s.operation != static_cast<int>(AttentionNormalizationOp::kSOFTMAX))
    fail("attention needs a softmax. Without one, use two matrix multiplications");
  const Name mask = !w.has(3) ? "" : w.dtype(3) == DType::boolean ? w.in(3) : w.in_like(3);
  return w.op("Attention", {w.in(0), w.in_like(1), w.in_like(2), mask}, {{"scale", 1.0F}, {"is_causal", w.s.flag}});
}

Name rotary_embedding(Writer& w) {
  return w.op("RotaryEmbedding", {w.in(0), w.in_like(1), w.in_like(2), w.has(3) ? w.cast(w.in(3), DType::i64) : ""},
              {{"interleaved", w.s.flag}, {"rotary_embedding_dim", w.s.count}});
}

}  // namespace

Name write_transformer(Writer& w) {
  using enum LayerType;
  // clang-format off
  switch (w.layer.type) {
    case kATTENTION_OUTPUT: return attention(w);
    case kROTARY_EMBEDDING: return rotary_embedding(w);
    case kKVCACHE_UPDATE: return w.op("TensorScatter", {w.in(0), w.in_like(1), w.cast(w.in(2), DType::i64)});
    case kDYNAMIC_QUANTIZE: fail("Ingot has no dynamic quantisation. Give a quantize layer its scales");
    case kMOE: fail("Ingot has no layer for mixtures of experts. Gather each token's weights, and multiply by them");
    default: fail("an engine runs on one device, so it has no collective operations");
  }
  // clang-format on
}

}  // namespace ingot::nv
