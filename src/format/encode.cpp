#include <flatbuffers/flexbuffers.h>

#include <algorithm>
#include <unordered_map>

#include "format/atom_names.h"
#include "format/codec.h"

namespace ingot {
namespace {

class Encoder {
 public:
  explicit Encoder(Weights& weights) : weights_(weights) {}

  template <class T>
  SharedBytes document(const T& value) {
    out_.Map([&] {
      field("value", value);
      out_.Vector("exprs", [&] {
        for (const Expr& expr : exprs_) put_polynomial(expr);
      });
    });
    out_.Finish();
    return share(out_.GetBuffer());
  }

 private:
  template <class T>
  void field(std::string_view name, const T& value) {
    out_.Key(std::string(name));
    put(value);
  }

  void put(bool value) { out_.Bool(value); }
  void put(double value) { out_.Double(value); }
  void put(const std::string& value) { out_.String(value); }

  template <class T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  void put(T value) {
    out_.Int(static_cast<std::int64_t>(value));
  }

  template <HasFields T>
  void put(const T& value) {
    out_.Map([&] { for_each_field(value, [&](std::string_view name, const auto& member) { field(name, member); }); });
  }

  // A map is a list of pairs, because its keys are users' text, which a FlexBuffer's keys cannot always hold.
  template <std::ranges::range List>
  void put(const List& list) {
    out_.Vector([&] {
      for (const auto& item : list) put(item);
    });
  }

  template <class... Items>
  void put_tuple(const Items&... items) {
    out_.Vector([&] { (put(items), ...); });
  }

  template <class First, class Second>
  void put(const std::pair<First, Second>& pair) {
    put_tuple(pair.first, pair.second);
  }

  template <class T>
  void put(const std::optional<T>& value) {
    value ? put(*value) : out_.Null();
  }

  template <class T>
  void put(const std::shared_ptr<T>& value) {
    value ? put(*value) : out_.Null();
  }

  void put(const Op& op) {
    std::visit([&](const auto& kind) { put_tuple(std::string(kind.kName), kind); }, op);
  }

  void put(const ShapeRange& range) { put_tuple(range.min, range.opt, range.max); }
  void put(const QuantisationInfo::Layer& layer) { put_tuple(layer.node, layer.dtype, layer.error); }
  void put(const QuantisationInfo::Codes& codes) { put_tuple(codes.scale, codes.zero_point); }
  void put(const QuantisationInfo& info) {
    put_tuple(info.layers, info.ranges, info.has_placeholders, info.error, info.codes);
  }
  void put(const Tensor& tensor) { put_tuple(tensor.dtype(), tensor.shape(), weights_.add(tensor)); }

  // A constant is a signed integer. Anything else is an unsigned one, its position in the document's table.
  void put(const Expr& expr) { expr.constant() ? out_.Int(expr.offset()) : out_.UInt(position_of(expr)); }

  // An entry comes after those that it refers to.
  std::size_t position_of(const Expr& expr) {
    if (const auto known = positions_.find(expr); known != positions_.end()) return known->second;
    for (const Term& term : expr.terms()) {
      for (const auto& atom : term.factors) {
        for (const Expr* operand : {&atom->a, &atom->b}) {
          if (!operand->constant()) position_of(*operand);
        }
      }
    }
    exprs_.push_back(expr);
    return positions_[expr] = exprs_.size() - 1;
  }

  void put(const Term& term) { put_tuple(term.coefficient, term.factors); }
  void put_polynomial(const Expr& expr) { put_tuple(expr.offset(), expr.terms()); }

  void put(const Atom& atom) {
    const std::string name(
        std::ranges::find(kAtomNames, atom.kind, [](const auto& entry) { return entry.first; })->second);
    if (atom.kind == Atom::Kind::symbol) return put_tuple(name, atom.id, Expr(atom.range.min), Expr(atom.range.max));
    put_tuple(name, atom.id, atom.a, atom.b);
  }

  Weights& weights_;
  flexbuffers::Builder out_;
  std::vector<Expr> exprs_;
  std::unordered_map<Expr, std::size_t, ExprHash> positions_;
};

}  // namespace

SharedBytes encode(const Model& model, Weights& weights) { return Encoder(weights).document(model); }
SharedBytes encode(const std::vector<Plan>& plans, Weights& weights) { return Encoder(weights).document(plans); }

}  // namespace ingot
