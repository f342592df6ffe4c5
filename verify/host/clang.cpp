#include "verify/host/clang.h"

#include <algorithm>
#include <filesystem>

#include "core/files.h"
#include "core/shared_library.h"
#include "core/text.h"
#include "measure/compile/toolchain.h"

namespace kernfit::host {
namespace {

namespace fs = std::filesystem;

/// The first release that tells what an operator is.
constexpr std::int64_t kOldestRelease = 17;

struct Installation {
  std::string library;
  std::string resources;
  std::int64_t release = 0;
};

/// Clang's headers are in `clang/RELEASE`, beside the library or under LLVM's own prefix.
std::vector<Installation> installations() {
  const std::string only = environment("KERNFIT_LIBCLANG");
  std::vector<std::string> libraries = {only};
  if (only.empty()) {
    libraries = find_libraries("libclang.so*");
    std::ranges::copy(find_libraries("libclang-[0-9]*.so*"), std::back_inserter(libraries));
  }
  std::vector<Installation> found;
  for (const fs::path library : libraries) {
    const std::string number(between(library.filename().string(), "libclang-", "."));
    for (const fs::path& folder : {library.parent_path(), fs::path("/usr/lib/llvm-" + number) / "lib"}) {
      std::error_code error;
      for (const fs::path& resources : fs::directory_iterator(folder / "clang", error)) {
        const std::int64_t release = parse_integer(resources.filename().string()).value_or(0);
        if (release >= kOldestRelease && (number.empty() || resources.filename() == number) &&
            fs::exists(resources / "include/__clang_cuda_runtime_wrapper.h", error))
          found.push_back({library, resources, release});
      }
    }
  }
  return found;
}

const Installation& installation() {
  static const std::vector<Installation> found = installations();
  if (found.empty())
    throw environment_error(
        "no libclang from release {} on was found; install Debian's libclang1-22 and "
        "libclang-common-22-dev, or name one with KERNFIT_LIBCLANG",
        kOldestRelease);
  return *std::ranges::max_element(found, {}, &Installation::release);
}

const SharedLibrary& library() {
  static const SharedLibrary opened(installation().library);
  return opened;
}

/// libclang's function of this name.
#define CLANG(name)                                                                      \
  [] {                                                                                   \
    static auto* const function = library().get<decltype(clang_##name)>("clang_" #name); \
    return function;                                                                     \
  }()

std::string text_of(CXString string) {
  const char* letters = CLANG(getCString)(string);
  std::string text = letters != nullptr ? letters : "";
  CLANG(disposeString)(string);
  return text;
}

/// For what a macro makes, the line that uses the macro.
SourceLine line_of(CXSourceLocation location) {
  CXFile file = nullptr;
  unsigned line = 0;
  CLANG(getExpansionLocation)(location, &file, &line, nullptr, nullptr);
  return {text_of(CLANG(getFileName)(file)), static_cast<int>(line)};
}

}  // namespace

Type::Type(CXType type) : type_(CLANG(getCanonicalType)(type)) {}

bool Type::is_reference() const {
  return type_.kind == CXType_LValueReference || type_.kind == CXType_RValueReference;
}

bool Type::is_array() const {
  return type_.kind == CXType_ConstantArray || type_.kind == CXType_IncompleteArray ||
         type_.kind == CXType_VariableArray;
}

bool Type::is_integer() const {
  return is_enum() || (type_.kind >= CXType_Bool && type_.kind <= CXType_Int128);
}

bool Type::is_const() const { return CLANG(isConstQualifiedType)(type_) != 0; }

std::int64_t Type::bytes() const { return CLANG(Type_getSizeOf)(type_); }

Type Type::element() const {
  return Type(is_array() ? CLANG(getArrayElementType)(type_) : CLANG(getPointeeType)(type_));
}

Type Type::template_argument(unsigned index) const {
  return Type(CLANG(Type_getTemplateArgumentAsType)(type_, index));
}

std::string Type::name() const { return declaration().name(); }

Node Type::declaration() const { return Node(CLANG(getTypeDeclaration)(type_)); }

std::vector<Node> Type::fields() const {
  std::vector<Node> fields;
  const auto add = [](CXCursor field, CXClientData list) {
    static_cast<std::vector<Node>*>(list)->emplace_back(field);
    return CXVisit_Continue;
  };
  CLANG(Type_visitFields)(type_, add, &fields);
  return fields;
}

bool Node::exists() const { return CLANG(isInvalid)(kind()) == 0; }

bool Node::is_expression() const {
  return CLANG(isExpression)(kind()) != 0 || kind() == CXCursor_BuiltinBitCastExpr;
}

bool Node::is_function() const {
  return kind() == CXCursor_FunctionDecl || kind() == CXCursor_CXXMethod || kind() == CXCursor_Constructor ||
         kind() == CXCursor_ConversionFunction || kind() == CXCursor_Destructor;
}

std::string Node::name() const { return text_of(CLANG(getCursorSpelling)(cursor_)); }

Type Node::type() const { return Type(CLANG(getCursorType)(cursor_)); }

SourceLine Node::where() const { return line_of(CLANG(getCursorLocation)(cursor_)); }

SourceLine Node::end() const { return line_of(CLANG(getRangeEnd)(CLANG(getCursorExtent)(cursor_))); }

bool Node::in_system_header() const {
  return CLANG(Location_isInSystemHeader)(CLANG(getCursorLocation)(cursor_)) != 0;
}

bool Node::in_main_file() const {
  const std::string main =
      text_of(CLANG(getTranslationUnitSpelling)(CLANG(Cursor_getTranslationUnit)(cursor_)));
  return where().file == main;
}

std::uintptr_t Node::id() const {
  // As clang_hashCursor does, but without its collisions.
  const bool is_declaration = CLANG(isDeclaration)(kind()) != 0;
  return reinterpret_cast<std::uintptr_t>(is_declaration ? CLANG(getCanonicalCursor)(cursor_).data[0]
                                                         : cursor_.data[1]);
}

std::vector<Node> Node::children() const {
  std::vector<Node> children;
  const auto add = [](CXCursor child, CXCursor /*parent*/, CXClientData list) {
    static_cast<std::vector<Node>*>(list)->emplace_back(child);
    return CXChildVisit_Continue;
  };
  CLANG(visitChildren)(cursor_, add, &children);
  return children;
}

std::vector<Node> Node::operands() const {
  std::vector<Node> operands = children();
  std::erase_if(operands, [](const Node& child) { return !child.is_expression(); });
  return operands;
}

std::vector<Node> Node::arguments() const {
  std::vector<Node> arguments;
  for (int i = 0; i < CLANG(Cursor_getNumArguments)(cursor_); ++i)
    arguments.emplace_back(CLANG(Cursor_getArgument)(cursor_, static_cast<unsigned>(i)));
  return arguments;
}

bool Node::has_child(CXCursorKind kind) const {
  return std::ranges::count(children(), kind, &Node::kind) > 0;
}

Node Node::referenced() const { return Node(CLANG(getCursorReferenced)(cursor_)); }

std::optional<std::int64_t> Node::constant() const {
  const std::unique_ptr<void, void (*)(void*)> result(CLANG(Cursor_Evaluate)(cursor_),
                                                      CLANG(EvalResult_dispose));
  if (!result || CLANG(EvalResult_getKind)(result.get()) != CXEval_Int) return std::nullopt;
  return CLANG(EvalResult_getAsLongLong)(result.get());
}

CXBinaryOperatorKind Node::binary_operator() const { return CLANG(getCursorBinaryOperatorKind)(cursor_); }

CXUnaryOperatorKind Node::unary_operator() const { return CLANG(getCursorUnaryOperatorKind)(cursor_); }

Node Node::definition() const { return Node(CLANG(getCursorDefinition)(cursor_)); }

Node Node::parent() const { return Node(CLANG(getCursorSemanticParent)(cursor_)); }

Node Node::initializer() const { return Node(CLANG(Cursor_getVarDeclInitializer)(cursor_)); }

Type Node::result_type() const { return Type(CLANG(getCursorResultType)(cursor_)); }

std::int64_t Node::enumerator_value() const { return CLANG(getEnumConstantDeclValue)(cursor_); }

std::string Node::symbol() const { return text_of(CLANG(Cursor_getMangling)(cursor_)); }

bool Node::has_static_storage() const { return CLANG(Cursor_hasVarDeclGlobalStorage)(cursor_) == 1; }

bool Node::is_virtual() const { return CLANG(CXXMethod_isVirtual)(cursor_) != 0; }

bool Node::is_const_method() const { return CLANG(CXXMethod_isConst)(cursor_) != 0; }

bool Node::takes_this() const {
  return is_function() && kind() != CXCursor_FunctionDecl && CLANG(CXXMethod_isStatic)(cursor_) == 0;
}

bool Node::is_default_copy() const {
  const bool copies = CLANG(CXXConstructor_isCopyConstructor)(cursor_) != 0 ||
                      CLANG(CXXConstructor_isMoveConstructor)(cursor_) != 0 || name() == "operator=";
  return copies && CLANG(CXXMethod_isDefaulted)(cursor_) != 0;
}

std::string TranslationUnit::resource_folder() { return installation().resources; }

TranslationUnit::TranslationUnit(const std::string& path, const std::string& source,
                                 const std::vector<std::string>& arguments)
    : index_(CLANG(createIndex)(0, 0), CLANG(disposeIndex)) {
  const auto words = mapped(arguments, &std::string::c_str);
  CXUnsavedFile file{path.c_str(), source.data(), source.size()};
  CXTranslationUnit unit = nullptr;
  const CXErrorCode status = CLANG(parseTranslationUnit2)(index_.get(), path.c_str(), words.data(),
                                                          static_cast<int>(words.size()), &file, 1, 0, &unit);
  if (status != CXError_Success)
    throw environment_error("libclang {} failed with error {}", installation().release,
                            static_cast<int>(status));
  unit_.reset(unit, CLANG(disposeTranslationUnit));
}

Node TranslationUnit::root() const { return Node(CLANG(getTranslationUnitCursor)(unit_.get())); }

std::vector<TranslationUnit::Error> TranslationUnit::errors() const {
  std::vector<Error> errors;
  for (unsigned i = 0; i < CLANG(getNumDiagnostics)(unit_.get()); ++i) {
    const std::unique_ptr<void, void (*)(void*)> diagnostic(CLANG(getDiagnostic)(unit_.get(), i),
                                                            CLANG(disposeDiagnostic));
    const CXDiagnosticSeverity severity = CLANG(getDiagnosticSeverity)(diagnostic.get());
    if (severity < CXDiagnostic_Error) continue;
    errors.push_back({line_of(CLANG(getDiagnosticLocation)(diagnostic.get())),
                      text_of(CLANG(getDiagnosticSpelling)(diagnostic.get())),
                      severity == CXDiagnostic_Fatal});
  }
  return errors;
}

}  // namespace kernfit::host
