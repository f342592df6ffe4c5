// Prints an expression as CUDA. Nothing of a model's text gets into it.

#include <fmt/format.h>

#include <array>
#include <bit>
#include <cmath>

#include "core/ranges.h"
#include "kernels/ir/expr_code.h"

namespace kernfit::expr {
namespace {

using Kind = Expr::Kind;

/// The declaration that takes the result does the rest.
std::string conversion(const std::string& x, DType from, DType to) {
  if (to == DType::F16 || to == DType::Bf16 || to == DType::F8)
    return fmt::format("kf::rounded_to<{}>({})", cuda_stored_type(to), x);
  return is_real(from) && is_integer(to) ? fmt::format("kf::truncated({}, {})", x, to == DType::U64) : x;
}

}  // namespace

class Code::Printer {
 public:
  Printer(const Code& code, bool fast) : values_(code.values_), fast_(fast) {}

  /// `sink` takes the block's result, as in "return".
  [[nodiscard]] std::string block(const Block& block, const std::string& sink,
                                  const std::string& indent) const {
    std::string text;
    for (const ValueId id : block.statements) text += indent + statement(id, indent);
    return fmt::format("{}{}{} {};\n", text, indent, sink, name(block.result));
  }

 private:
  [[nodiscard]] std::string name(ValueId id) const {
    const Expr& x = values_[id].expr;
    if (x.is_constant()) return cuda_literal(x);
    if (x->kind == Kind::Loop) return name(values_[id].operands[2]);
    return x->name.empty() ? fmt::format("v{}", id) : x->name;
  }

  [[nodiscard]] std::string statement(ValueId id, const std::string& indent) const {
    const auto& [x, operands, blocks, input] = values_[id];
    const std::string declared = fmt::format("{} {}", cuda_type(x->type), name(id));
    if (blocks.empty()) return fmt::format("const {} = {};\n", declared, right_side(values_[id]));
    const auto inner = [&](const Block& side) {
      return block(side, name(id) + " =", indent + "  ") + indent;
    };
    if (x->kind == Kind::IfElse)
      return fmt::format("{};\n{}if ({}) {{\n{}}} else {{\n{}}}\n", declared, indent, name(operands[0]),
                         inner(blocks[0]), inner(blocks[1]));
    return fmt::format("{0} = {1};\n{2}for (int {3} = 0; {3} < {4}; ++{3}) {{\n{5}}}\n", declared,
                       name(operands[0]), indent, name(operands[1]), name(operands[3]), inner(blocks[0]));
  }

  [[nodiscard]] std::string right_side(const Value& value) const {
    const auto operands = mapped(value.operands, [&](ValueId id) { return name(id); });
    if (value.expr->kind != Kind::Load) return cuda_operation(value.expr, operands, fast_);
    return fmt::format("kf::Access<{}>::read(inputs[{}], {})", cuda_stored_type(value.expr->type),
                       value.input, operands[0]);
  }

  const std::vector<Value>& values_;
  bool fast_;
};

std::string Code::cuda(bool fast) const { return Printer(*this, fast).block(body_, "return", "    "); }

std::string_view cuda_type(DType type) {
  constexpr std::array kTypes = {"float",  "float",          "float",       "float",
                                 "int",    "unsigned",       "signed char", "unsigned char",
                                 "short",  "unsigned short", "long long",   "unsigned long long",
                                 "double", "bool",           "float"};
  return kTypes.at(static_cast<std::size_t>(type));
}

std::string_view cuda_stored_type(DType type) {
  if (type == DType::Bool) return "unsigned char";
  if (type == DType::F16) return "kf::F16";
  if (type == DType::F8) return "kf::F8";
  return type == DType::Bf16 ? "kf::Bf16" : cuda_type(type);
}

std::string cuda_literal(const Expr& constant) {
  const Number number = constant->number;
  const DType type = constant->type;
  if (!is_real(type)) {
    const auto bits = static_cast<std::uint64_t>(number.integer);
    return type == DType::I32 && number.integer >= 0 ? std::to_string(bits)
                                                     : fmt::format("({}){}ull", cuda_type(type), bits);
  }
  if (std::isfinite(number.real))
    return type == DType::F64 ? fmt::format("({:.16e})", number.real) : fmt::format("({:.8e}f)", number.real);
  return fmt::format("({})__uint_as_float({:#x}u)", cuda_type(type),
                     std::bit_cast<std::uint32_t>(static_cast<float>(number.real)));
}

std::string cuda_operation(const Expr& x, std::span<const std::string> operands, bool fast) {
  const DType from = x->operands.front()->type;
  const std::string& first = operands.front();
  const std::string& last = operands.back();
  if (x->kind == Kind::Cast) return conversion(first, from, x->type);
  if (x->kind == Kind::Select) return fmt::format("{} ? {} : {}", first, operands[1], last);
  const Primitive& primitive = x->primitive;
  if (!is_real(from)) {
    const std::string result = fmt::format(fmt::runtime(primitive.cuda_integer), first, last);
    return is_integer(x->type) && size_of(x->type) < 4 ? fmt::format("kf::in_32_bits({})", result) : result;
  }
  const auto text = fmt::runtime(fast && !primitive.cuda_fast.empty() ? primitive.cuda_fast : primitive.cuda);
  return from == DType::F64 && !primitive.keeps_doubles
             ? fmt::format(text, "(float)" + first, "(float)" + last)
             : fmt::format(text, first, last);
}

std::string cuda_store(DType type, std::string_view tensor, std::string_view position,
                       std::string_view value) {
  return fmt::format("kf::Access<{}>::write({}, {}, {});", cuda_stored_type(type), tensor, position, value);
}

}  // namespace kernfit::expr
