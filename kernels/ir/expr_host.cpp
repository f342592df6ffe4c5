// Evaluates an expression on the host.

#include <cstring>
#include <stdexcept>

#include "kernels/ir/expr_code.h"

namespace kernfit::expr {
namespace {

using Kind = Expr::Kind;

Number read(const HostTensor& tensor, std::int64_t index) {
  const std::int64_t size = size_of(tensor.dtype);
  if (index < 0 || (index + 1) * size > std::ssize(tensor.bytes))
    throw std::out_of_range("a load is out of bounds");
  if (is_real(tensor.dtype)) return {.real = tensor.at(index)};
  std::uint64_t bits = 0;
  std::memcpy(&bits, tensor.bytes.data() + index * size, static_cast<std::size_t>(size));
  return converted({bits}, DType::U64, tensor.dtype);
}

}  // namespace

class Code::Evaluator {
 public:
  Evaluator(const Code& code, const std::vector<const HostTensor*>& inputs) : code_(code), inputs_(inputs) {
    for (const Value& value : code.values_) {
      if (!value.expr->name.empty()) variable_ = numbers_.size();
      numbers_.push_back(value.expr->number);
    }
    // The variable's place where the expression does not use it.
    numbers_.emplace_back();
  }

  Number at(std::int64_t index) {
    numbers_[variable_].integer = index;
    return run(code_.body_);
  }

 private:
  Number run(const Block& block) {
    for (const ValueId id : block.statements) numbers_[id] = result_of(code_.values_[id]);
    return numbers_[block.result];
  }

  Number result_of(const Value& value) {
    const auto& [x, operands, blocks, input] = value;
    const Number& first = numbers_[operands.front()];
    switch (x->kind) {
      case Kind::Load: return read(*inputs_[input], static_cast<std::int64_t>(first.integer));
      case Kind::Select: return numbers_[operands[first.integer != 0 ? 1 : 2]];
      case Kind::IfElse: return run(blocks[first.integer != 0 ? 0 : 1]);
      case Kind::Loop:
        numbers_[operands[2]] = first;
        for (Integer& i = numbers_[operands[1]].integer = 0; i < numbers_[operands[3]].integer; ++i)
          numbers_[operands[2]] = run(blocks[0]);
        return numbers_[operands[2]];
      default: return apply(*x, first, numbers_[operands.back()]);
    }
  }

  const Code& code_;
  const std::vector<const HostTensor*>& inputs_;
  std::vector<Number> numbers_;
  ValueId variable_ = code_.values_.size();
};

HostTensor Code::evaluate(std::vector<std::int64_t> shape,
                          const std::vector<const HostTensor*>& inputs) const {
  if (has_run_sizes()) throw std::out_of_range("it depends on a run's sizes");
  HostTensor result{type(), std::move(shape)};
  const auto size = static_cast<std::size_t>(size_of(result.dtype));
  const std::int64_t count = result.elements();
  result.bytes.reserve(static_cast<std::size_t>(count) * size);
  Evaluator evaluator(*this, inputs);
  for (std::int64_t i = 0; i < count; ++i) {
    const Number number = evaluator.at(i);
    // CUDA's hosts are little-endian, so an integer is the first bytes of the wide one.
    is_real(result.dtype) ? result.append(number.real)
                          : void(result.bytes.append(reinterpret_cast<const char*>(&number.integer), size));
  }
  return result;
}

Expr element_of(const HostTensor& tensor, std::int64_t index) {
  return Expr({Kind::Constant, tensor.dtype, {}, read(tensor, index)});
}

}  // namespace kernfit::expr
