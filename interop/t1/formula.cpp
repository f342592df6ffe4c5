#include "interop/t1/formula.h"

#include <algorithm>

#include "core/text.h"

namespace kernfit::t1 {
namespace {

/// The step limit is low, since a search evaluates a formula at very many points.
constexpr std::int64_t kMostSteps = 20000;

}  // namespace

Formula::Formula(const Entry& entry, std::shared_ptr<const Parameters> parameters)
    : parameters_(std::move(parameters)),
      expression_(entry.expression(parameters_->names)),
      knobs_(expression_.reads()),
      place_(entry.place()),
      text_(printable(entry.json().is_string() ? entry.text() : json_text(entry.json()))) {
  std::erase(knobs_, parameters_->knobs.size());
}

python::Value Formula::evaluate(KnobValues values, python::Fuel& fuel) const {
  thread_local python::List named;
  named.resize(std::max(named.size(), values.size() + 1));
  for (const std::size_t name : expression_.reads())
    named[name] = name < values.size() ? parameters_->value(name, values[name]) : parameters_->problem_size;
  return expression_.evaluate(named, fuel);
}

python::Bounds Formula::bounds(KnobValues low, KnobValues high) const {
  thread_local std::vector<python::Bounds> named;
  named.resize(std::max(named.size(), low.size() + 1));
  for (const std::size_t name : expression_.reads())
    named[name] =
        name < low.size() ? parameters_->bounds(name, low[name], high[name]) : python::Bounds::unknown();
  return expression_.bounds(named);
}

python::Value Formula::at(KnobValues values) const {
  python::Fuel fuel(kMostSteps);
  return evaluate(values, fuel);
}

std::int64_t Formula::size_at(KnobValues values) const {
  try {
    const python::Value value = at(values);
    return value.if_integer() != nullptr
               ? value.integer()
               : static_cast<std::int64_t>(std::clamp(value.number(), -0x1p62, 0x1p62));
  } catch (const python::Error& error) {
    refuse(fmt::format("fails{}: {}", point_text(values), error.what()));
  }
}

std::int64_t Formula::cost() const {
  const auto corner = mapped(parameters_->knobs, [](const Knob& knob) { return knob.values.back(); });
  python::Fuel fuel(kMostSteps);
  try {
    (void)evaluate(corner, fuel);
  } catch (const python::Error&) {
    // Throwing takes as long as some hundred steps.
    return fuel.burnt() + 200;
  }
  return std::max(fuel.burnt(), std::ssize(text_) / 8);
}

Condition Formula::as_condition() const {
  const auto holds = [*this](KnobValues values) {
    try {
      return at(values).is_true();
    } catch (const python::Error&) {
      return false;
    }
  };
  return {knobs_, holds, [*this](KnobValues low, KnobValues high) { return bounds(low, high).may_be_true(); },
          cost()};
}

Condition Formula::failure_condition() const {
  const auto fails = [*this](KnobValues values) {
    try {
      (void)at(values);
      return false;
    } catch (const python::Error&) {
      return true;
    }
  };
  return {knobs_, fails, [*this](KnobValues low, KnobValues high) { return bounds(low, high).may_fail; },
          cost()};
}

void Formula::refuse(std::string_view problem) const {
  throw input_error("{}: '{}' {}", place_, text_, problem);
}

std::string Formula::point_text(KnobValues values) const {
  const Config config = Space{.knobs = parameters_->knobs}.config_of(values);
  Config read;
  for (const std::size_t knob : knobs_) read.insert(*config.find(parameters_->names[knob]));
  return read.empty() ? "" : " at " + printable(to_string(read));
}

}  // namespace kernfit::t1
