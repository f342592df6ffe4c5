#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kernfit {

/// `void ns::scale<float, 4>(float*)` for a C++ symbol; any other symbol is unchanged.
std::string demangled(const std::string& symbol);

/// Demangled alike from nvcc's symbol and Clang's, which differ where a template's argument is a static
/// function.
std::string common_signature(const std::string& symbol);

/// `ns::scale<float, 4>`: without the result and the parameters.
std::string kernel_name(const std::string& symbol);

/// `scale`: without namespaces and template arguments too. It also serves for a function's static variable.
std::string bare_name(const std::string& symbol);

/// The symbols that the user may mean: by the symbol itself, by the signature, or by the name with or without
/// namespaces and template arguments. Only the most exact kind of match counts.
std::vector<std::string> match_kernels(const std::vector<std::string>& symbols, std::string_view typed);

/// The one symbol that matches or, if nothing is typed, the only one. Throws InputError that lists the file's
/// kernels.
std::string choose_kernel(const std::vector<std::string>& symbols, std::string_view typed,
                          const std::string& file);

/// Whether the text is a template's name with arguments, and nothing that could be other code.
bool is_template_instance(std::string_view typed);

}  // namespace kernfit
