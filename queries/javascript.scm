; Also the first part of the query for TypeScript.

(class_declaration name: (_) @name body: (_) @body) @definition.class
(function_declaration name: (_) @name body: (_) @body) @definition.function
(generator_function_declaration name: (_) @name body: (_) @body) @definition.function
(method_definition name: (_) @name body: (_) @body) @definition.function
(variable_declarator
  name: (identifier) @name
  value: [(arrow_function body: (_) @body) (function_expression body: (_) @body)])
  @definition.function
(variable_declarator name: (identifier) @name value: (class body: (_) @body)) @definition.class
(assignment_expression
  left: (member_expression property: (_) @name)
  right: [(arrow_function body: (_) @body) (function_expression body: (_) @body)])
  @definition.function
(pair
  key: (property_identifier) @name
  value: (function_expression body: (_) @body)) @definition.function
(program (lexical_declaration (variable_declarator name: (identifier) @name) @definition.variable))
(export_statement
  (lexical_declaration (variable_declarator name: (identifier) @name) @definition.constant))

(import_statement source: (_) @import)
(export_statement source: (_) @import)
(call_expression
  function: (identifier) @_callee
  arguments: (arguments (string) @import)
  (#eq? @_callee "require"))

(call_expression function: (identifier) @reference)
(new_expression constructor: (identifier) @reference)
(member_expression object: (identifier) @reference)
(member_expression property: (property_identifier) @reference)
(arguments (identifier) @reference)
(import_specifier name: (identifier) @reference)
(import_clause (identifier) @reference)
