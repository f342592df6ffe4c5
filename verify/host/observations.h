#pragma once

#include "verify/host/host_code.h"
#include "verify/host/state.h"

namespace kernfit::host {

/// The lines of a source that could excuse a launch, whether or not they are reached.
struct Excuses {
  std::set<SourceLine> opt_ins;
  std::set<SourceLine> registrations;
};

/// Gathers what the interpreter meets, and decides at the end how much of it is certain.
class Observations {
 public:
  explicit Observations(Excuses excuses) : unreached_(std::move(excuses)) {}

  /// `kernel` is empty where it is not known.
  void opt_in(const SourceLine& where, const std::string& kernel, const OptIns& opt_ins);
  void registration(const SourceLine& where) { unreached_.registrations.erase(where); }
  /// With `sees_all`, every opt-in that can come before the launch has been reported.
  void launch(SourceLaunch source, bool sees_all);
  void host_access(const SourceLine& where, const Object& object);
  /// The host reads or writes a `__device__` or `__constant__` variable by its name.
  void host_use(const SourceLine& where, const Node& variable, bool is_certain);
  static void kernel_access(const SourceLine& where, const Object& object, SourceLaunch& launch);
  void give_up(const Node& function, std::string_view reason);

  HostCode finish() &&;

 private:
  HostCode code_;
  Excuses unreached_;
  OptIns for_any_kernel_;
  bool is_whole_ = true;
};

}  // namespace kernfit::host
