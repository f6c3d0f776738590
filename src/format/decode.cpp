#include <flatbuffers/flexbuffers.h>

#include <algorithm>

#include "base/fail.h"
#include "format/atom_names.h"
#include "format/codec.h"

namespace ingot {
namespace {

using flexbuffers::Reference;

constexpr std::size_t kMaxDepth = 1024;  // Each nested graph takes about six levels.

void expect(bool condition, std::string_view what) {
  if (!condition) fail(ErrorCode::invalid_engine, "{} is malformed", what);
}

flexbuffers::Vector list_of(Reference from) {
  expect(from.IsUntypedVector(), "a list");
  return from.AsVector();
}

flexbuffers::Map record_of(Reference from) {
  expect(from.IsMap() && from.AsMap().Keys().size() == from.AsMap().size(), "a record");
  return from.AsMap();
}

// An atom as it is stored: the operands of a symbol are the ends of its range.
struct StoredAtom {
  std::string name;
  int id = 0;
  Expr a, b;

  Expr rebuild() const {
    const auto* known = std::ranges::find(kAtomNames, name, [](const auto& entry) { return entry.second; });
    expect(known != kAtomNames.end(), "an expression");
    switch (known->first) {
      case Atom::Kind::symbol:
        return Expr::symbol(id, {a.offset(), b.offset()});
      case Atom::Kind::variable:
        return Expr::variable(id, a);
      case Atom::Kind::divide:
        return a / b;
      case Atom::Kind::modulo:
        return a % b;
      case Atom::Kind::min:
        return min(a, b);
      case Atom::Kind::max:
        return max(a, b);
      case Atom::Kind::nonnegative:
        return less_equal(0, a);
      case Atom::Kind::zero:
        break;
    }
    return equal(a, 0);
  }
};

class Decoder {
 public:
  explicit Decoder(const Weights& weights) : weights_(weights) {}

  template <class T>
  void document(std::span<const std::byte> bytes, T& value) {
    const auto* data = reinterpret_cast<const std::uint8_t*>(bytes.data());
    expect(bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE &&
               flexbuffers::Verifier(data, bytes.size(), nullptr, true, kMaxDepth).VerifyBuffer(),
           "a section");
    const flexbuffers::Map root = record_of(flexbuffers::GetRoot(data, bytes.size()));
    const flexbuffers::Vector table = list_of(root["exprs"]);
    for (std::size_t i = 0; i < table.size(); ++i) exprs_.push_back(polynomial(table[i]));
    get(root["value"], value);
  }

 private:
  static void get(Reference from, bool& value) { value = from.AsBool(); }
  static void get(Reference from, double& value) { value = from.AsDouble(); }

  static void get(Reference from, std::string& value) {
    expect(from.IsString(), "a string");
    value = from.AsString().str();
  }

  template <class T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  void get(Reference from, T& value) {
    expect(from.IsInt(), "an integer");
    value = static_cast<T>(from.AsInt64());
    if constexpr (std::is_same_v<T, DType>) expect(is_valid(value), "an element type");
  }

  template <HasFields T>
  void get(Reference from, T& value) {
    const flexbuffers::Map record = record_of(from);
    for_each_field(value, [&](std::string_view name, auto& member) {
      if (const Reference stored = record[std::string(name)]; !stored.IsNull()) get(stored, member);
    });
  }

  template <class List>
    requires requires(List list) { list.emplace_back(); }
  void get(Reference from, List& list) {
    const flexbuffers::Vector items = list_of(from);
    list.resize(items.size());
    for (std::size_t i = 0; i < items.size(); ++i) get(items[i], list[i]);
  }

  template <class... Items>
  void get_tuple(Reference from, Items&... items) {
    const flexbuffers::Vector stored = list_of(from);
    expect(stored.size() == sizeof...(items), "a tuple");
    std::size_t i = 0;
    (get(stored[i++], items), ...);
  }

  template <class First, class Second>
  void get(Reference from, std::pair<First, Second>& pair) {
    get_tuple(from, pair.first, pair.second);
  }

  template <class Value, class Less>
  void get(Reference from, std::map<std::string, Value, Less>& map) {
    std::vector<std::pair<std::string, Value>> pairs;
    get(from, pairs);
    map.insert(pairs.begin(), pairs.end());
  }

  template <class T>
  void get(Reference from, std::optional<T>& value) {
    if (!from.IsNull()) get(from, value.emplace());
  }

  template <class T>
  void get(Reference from, std::shared_ptr<T>& pointer) {
    const auto value = std::make_shared<std::remove_const_t<T>>();
    get(from, *value);
    pointer = value;
  }

  static void get(Reference from, Reference& unread) { unread = from; }

  template <class... Kinds>
  void get(Reference from, std::variant<Kinds...>& op) {
    std::string name;
    Reference fields;
    get_tuple(from, name, fields);
    const bool known = ((name == Kinds::kName && (get(fields, op.template emplace<Kinds>()), true)) || ...);
    expect(known, "an operation");
  }

  void get(Reference from, ShapeRange& range) { get_tuple(from, range.min, range.opt, range.max); }
  void get(Reference from, QuantisationInfo::Layer& layer) { get_tuple(from, layer.node, layer.dtype, layer.error); }
  void get(Reference from, QuantisationInfo::Codes& codes) { get_tuple(from, codes.scale, codes.zero_point); }
  void get(Reference from, QuantisationInfo& info) {
    get_tuple(from, info.layers, info.ranges, info.has_placeholders, info.error, info.codes);
  }
  void get(Reference from, StoredAtom& atom) { get_tuple(from, atom.name, atom.id, atom.a, atom.b); }

  void get(Reference from, Tensor& tensor) {
    DType dtype{};
    Extents shape;
    std::uint64_t checksum = 0;
    get_tuple(from, dtype, shape, checksum);
    tensor = weights_.tensor(checksum, dtype, std::move(shape));
  }

  void get(Reference from, Expr& expr) {
    expect(from.IsInt() || (from.IsUInt() && from.AsUInt64() < exprs_.size()), "an expression");
    expr = from.IsInt() ? Expr(from.AsInt64()) : exprs_[from.AsUInt64()];
  }

  // Built again by arithmetic, so that it is canonical by this release's rules whichever wrote it.
  Expr polynomial(Reference from) {
    Expr sum;
    std::vector<std::pair<Expr, std::vector<StoredAtom>>> terms;
    get_tuple(from, sum, terms);
    for (auto& [term, factors] : terms) {
      for (const StoredAtom& factor : factors) term = term * factor.rebuild();
      sum = sum + term;
    }
    return sum;
  }

  const Weights& weights_;
  std::vector<Expr> exprs_;
};

}  // namespace

void decode(std::span<const std::byte> bytes, const Weights& weights, Model& model) {
  Decoder(weights).document(bytes, model);
}

void decode(std::span<const std::byte> bytes, const Weights& weights, std::vector<Plan>& plans) {
  Decoder(weights).document(bytes, plans);
}

}  // namespace ingot
