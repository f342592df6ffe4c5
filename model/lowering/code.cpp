#include "model/lowering/code.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/arithmetic.h"
#include "model/graph/graph.h"

namespace kernfit::lowering {
namespace {

/// For the first four, an element type of elements.cuh.
std::string_view stored_type(DType dtype) {
  constexpr std::array kTypes = {"kf::F32", "kf::F32",        "kf::F16",     "kf::Bf16",
                                 "int",     "unsigned",       "signed char", "unsigned char",
                                 "short",   "unsigned short", "long long",   "unsigned long long",
                                 "double",  "unsigned char"};
  return kTypes.at(static_cast<std::size_t>(dtype));
}

std::string_view access_of(DType dtype) { return dtype <= DType::Bf16 ? "float" : "plain"; }

}  // namespace

std::string_view working_type(DType dtype) { return is_real(dtype) ? "float" : "long long"; }

std::string literal(DType dtype, double value) {
  if (!is_real(dtype)) return fmt::format("({}ll)", to_integer(value));
  const auto single = static_cast<float>(value);
  return std::isfinite(single) ? fmt::format("({:.8e}f)", single)
                               : fmt::format("__uint_as_float({:#x}u)", std::bit_cast<std::uint32_t>(single));
}

void Code::add_line(const std::string& line) {
  text_ += std::string(2 * scopes_.size() + 2, ' ') + line + '\n';
}

std::string Code::fresh_name() { return fmt::format("v{}", names_++); }

std::string Code::let(std::string_view type, const std::string& expression) {
  const std::string key = fmt::format("{} {}", type, expression);
  for (const auto& scope : scopes_) {
    if (const auto found = scope.find(key); found != scope.end()) return found->second;
  }
  const std::string& name = scopes_.back()[key] = fresh_name();
  statement("const {} {} = {};", type, name, expression);
  return name;
}

std::string Code::variable(std::string_view type, const std::string& initial) {
  std::string name = fresh_name();
  statement("{} {} = {};", type, name, initial);
  return name;
}

void Code::open(const std::string& head) {
  add_line(head + " {");
  scopes_.emplace_back();
}

std::string Code::open_loop(std::int64_t count) {
  std::string counter = fresh_name();
  open(fmt::format("for (int {0} = 0; {0} < {1}; ++{0})", counter, count));
  return counter;
}

void Code::close() {
  scopes_.pop_back();
  add_line("}");
}

Index Code::place_of(const std::string& position, const Shape& shape) {
  Index place(shape.size(), "0");
  std::int64_t inner = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; inner *= shape[axis]) {
    if (shape[axis] <= 1 || inner == 0) continue;
    const std::string outer = inner > 1 ? fmt::format("unsigned({}) / {}u", position, inner)
                                        : fmt::format("unsigned({})", position);
    place[axis] =
        inner * shape[axis] == product(shape) ? index("{}", outer) : index("{} % {}u", outer, shape[axis]);
  }
  return place;
}

std::string Code::position_of(const Index& place, const Shape& strides, std::int64_t offset) {
  std::string sum = std::to_string(offset);
  for (std::size_t axis = 0; axis < place.size(); ++axis) {
    if (place[axis] != "0" && strides[axis] != 0)
      sum += fmt::format(" + {} * {}", place[axis], strides[axis]);
  }
  return index("{}", sum);
}

std::string Code::load(StorageId storage, DType stored, const std::string& position) {
  if (std::ranges::count(reads_, storage) == 0) reads_.push_back(storage);
  return let(stored, "kf::read_{}<{}>(inputs[{}], {})", access_of(stored), stored_type(stored),
             std::ranges::find(reads_, storage) - reads_.begin(), position);
}

std::string Code::store(DType stored) {
  return fmt::format("kf::write_{}<{}>(output, element, value);", access_of(stored), stored_type(stored));
}

std::string Code::convert(const std::string& value, DType from, DType to) {
  if (to == DType::Bool) return let(to, "{} != 0", value);
  if (is_real(to))
    return size_of(to) == 2 ? let(to, "kf::rounded_to<{}>({})", stored_type(to), value)
                            : let(to, "{}", value);
  return is_real(from) || size_of(to) < 8
             ? let(to, "static_cast<{}>(static_cast<long long>({}))", stored_type(to), value)
             : value;
}

}  // namespace kernfit::lowering
