// The operators of ai.onnx.ml that prepare features and look labels up.
#include <cmath>

#include "onnx/ops/ml/scores.h"
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

/// One number, or one for each feature.
Value per_feature(NodeContext& n, std::string_view attribute, double otherwise) {
  const std::vector<double> numbers = n.numbers(attribute);
  return numbers.size() > 1 ? list_constant(n.b, numbers)
                            : n.b.scalar(DType::f32, numbers.empty() ? otherwise : numbers[0]);
}

Items scaler(NodeContext& n) {
  const Value x = n.input(0).dtype() == DType::f64 ? n.input(0) : cast(n.input(0), DType::f32);
  return {cast((x - cast(per_feature(n, "offset", 0), x.dtype())) * cast(per_feature(n, "scale", 1), x.dtype()),
               DType::f32)};
}

Items normaliser(NodeContext& n) {
  const Value x = cast(n.input(0, 1, 2), DType::f32);
  const std::string_view kind = n.choice("norm", {"MAX", "L1", "L2"});
  Value norm = n.b.reduce(kind == "MAX"  ? x
                          : kind == "L1" ? call(Fn::abs, x)
                                         : x * x,
                          {kind == "MAX" ? Reduction::max : Reduction::sum, {x.rank() - 1}});
  if (kind == "L2") norm = call(Fn::sqrt, norm);
  return {where(call(Fn::equal, norm, like(x, 0)), x, x / norm)};
}

Items binariser(NodeContext& n) {
  const Value x = n.input(0), real = is_float(x.dtype()) ? x : cast(x, DType::f64);
  return {cast(call(Fn::less, like(real, n.real("threshold", 0)), real), x.dtype())};
}

Items imputer(NodeContext& n) {
  const Value x = n.input(0);
  const double real_marker = n.real("replaced_value_float", 0);
  const auto whole_marker = n.integer("replaced_value_int64", 0);
  if (!is_float(x.dtype())) {
    const Value values = cast(list_constant(n.b, n.get<Ints>("imputed_value_int64s")), x.dtype());
    return {where(call(Fn::equal, x, to_value(n.b, whole_marker, x.dtype())), values, x)};
  }
  const Value missing = std::isnan(real_marker) ? is_nan(x) : call(Fn::equal, x, like(x, real_marker));
  return {where(missing, cast(per_feature(n, "imputed_value_floats", 0), x.dtype()), x)};
}

Items extract_features(NodeContext& n) {
  const Value x = n.input(0, 1, kMaxRank), y = n.b.gather(x, flatten(n.input(1)), x.rank() - 1);
  return {x.rank() == 1 ? n.b.reshape(y, {1, y.dim(0)}) : y};
}

Items one_hot_encoder(NodeContext& n) {
  if (!n.has("cats_int64s")) unsupported("its categories are strings");
  n.ignore({"zeros"});
  const Value x = cast(n.input(0), DType::i64), categories = list_constant(n.b, n.get<Ints>("cats_int64s"));
  return {cast(call(Fn::equal, n.b.reshape(x, joined(x.shape(), {1})), categories), DType::f32)};
}

/// A LabelEncoder's keys or values, from whichever attribute holds them.
Value encoder_list(NodeContext& n, const std::string& stem) {
  if (n.has(stem + "_tensor")) return flatten(n.b.constant(n.get<Tensor>(stem + "_tensor")));
  if (n.has(stem + "_int64s")) return list_constant(n.b, n.get<Ints>(stem + "_int64s"));
  if (!n.has(stem + "_floats")) unsupported("its {} are strings", stem);
  return list_constant(n.b, n.numbers(stem + "_floats"));
}

Items label_encoder(NodeContext& n) {
  const Value x = n.input(0);
  const Value keys = encoder_list(n, "keys"), values = encoder_list(n, "values");
  const bool is_real = is_float(values.dtype());
  const Value plain =
      is_real ? like(values, n.real("default_float", -0.0)) : to_value(n.b, n.integer("default_int64", -1));
  n.ignore({"default_float", "default_int64", "default_string"});
  const Value otherwise = n.has("default_tensor") ? n.b.constant(n.get<Tensor>("default_tensor")) : plain;
  const Value found = n.b.generate(x.shape(), [&](CustomBuilder& nest, const Coords& at) {
    return reduce_over(nest, keys.shape(), Reduction::min, [&](const Coords& k) {
      const Scalar given = nest.read(x, at), key = cast(nest.read(keys, k), given.dtype);
      const Scalar is_match =
          call(Fn::bit_or, call(Fn::equal, given, key), call(Fn::bit_and, is_nan(given), is_nan(key)));
      return where(is_match, nest.index(k[0]), nest.index(keys.dim(0)));
    });
  });
  return {n.b.gather(n.b.concat({values, flatten(cast(otherwise, values.dtype()))}, 0), found, 0)};
}

Items vectorise_features(NodeContext& n) {
  const auto widths = n.get<Ints>("inputdimensions");
  if (std::ssize(widths) != n.input_count()) invalid("inputdimensions must hold a number for each input");
  std::vector<Value> pieces;
  for (const Value given : n.inputs()) {
    const int split = given.rank() > 1 ? 1 : 0;
    const Value x = n.b.reshape(cast(given, DType::f32),
                                {product(part(given.shape(), 0, split)), product(part(given.shape(), split))});
    pieces.push_back(n.b.pad(x, like(x, 0), {0, 0}, {0, widths[pieces.size()] - x.dim(1)}));
  }
  return {n.b.concat(pieces, 1)};
}

Items zip_map(NodeContext& n) {
  n.ignore({"classlabels_int64s", "classlabels_strings"});
  return {samples_of(n)};
}

}  // namespace

Operators feature_operators() {
  return {
      {"ai.onnx.ml.ArrayFeatureExtractor", extract_features},
      {"ai.onnx.ml.Binarizer", binariser},
      {"ai.onnx.ml.FeatureVectorizer", vectorise_features},
      {"ai.onnx.ml.Imputer", imputer},
      {"ai.onnx.ml.LabelEncoder", label_encoder},
      {"ai.onnx.ml.Normalizer", normaliser},
      {"ai.onnx.ml.OneHotEncoder", one_hot_encoder, "An unknown category gives zeros."},
      {"ai.onnx.ml.Scaler", scaler},
      {"ai.onnx.ml.ZipMap", zip_map, "Gives the matrix of scores, with a column for each label, in place of maps."},
  };
}

}  // namespace ingot::importer
