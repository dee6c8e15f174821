; Also the first part of the query for C++.

(function_definition declarator: (_) @declarator body: (_) @body) @definition.function
(declaration declarator: (function_declarator) @declarator) @definition.prototype
(declaration
  declarator: (pointer_declarator [(function_declarator) (pointer_declarator (function_declarator))])
    @declarator)
  @definition.prototype
(declaration declarator: (_) @declarator) @definition.variable
(declaration
  (type_qualifier ["const" "constexpr"])
  declarator: (init_declarator declarator: [(identifier) (array_declarator)] @declarator))
  @definition.constant

(struct_specifier name: (_) @name body: (_) @body) @definition.class
(union_specifier name: (_) @name body: (_) @body) @definition.class
(enum_specifier name: (_) @name body: (_) @body) @definition.class
(type_definition declarator: (_) @declarator) @definition.type
(enumerator name: (_) @name) @definition.member
(preproc_def name: (_) @name value: (_)) @definition.constant
(preproc_function_def name: (_) @name value: (_) @body) @definition.function

(preproc_include path: (_) @import)

(call_expression function: (identifier) @reference)
(argument_list (identifier) @reference)
(field_expression field: (field_identifier) @reference)
(type_identifier) @reference
