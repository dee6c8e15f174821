; Also the first part of the query for TypeScript.

(class_declaration name: (_) @name body: (_) @body) @definition.class
(function_declaration name: (_) @name body: (_) @body) @definition.function
(generator_function_declaration name: (_) @name body: (_) @body) @definition.function
(method_definition name: (_) @name body: (_) @body) @definition.function
(variable_declarator
  name: (identifier) @name
  value: [(arrow_function body: (_) @body)
          (function_expression body: (_) @body)
          (generator_function body: (_) @body)])
  @definition.function
; A function in a wrapper, as in `Button = memo((props) => {...})`.
(variable_declarator
  name: (identifier) @name
  value: (call_expression
    function: [(identifier) (member_expression object: (identifier))]
    arguments: (arguments . [(arrow_function body: (statement_block) @body)
                             (function_expression body: (_) @body)])))
  @definition.function
(export_statement
  "default" @name
  value: [(arrow_function body: (_) @body) (function_expression body: (_) @body)])
  @definition.function
(export_statement "default" @name value: (class body: (_) @body)) @definition.class
(variable_declarator name: (identifier) @name value: (class body: (_) @body)) @definition.class
(assignment_expression
  left: (member_expression property: (_) @name)
  right: [(arrow_function body: (_) @body) (function_expression body: (_) @body)])
  @definition.function
(pair
  key: (property_identifier) @name
  value: [(arrow_function body: (statement_block) @body) (function_expression body: (_) @body)])
  @definition.function
(program (lexical_declaration (variable_declarator name: (identifier) @name) @definition.variable))
(program (variable_declaration (variable_declarator name: (identifier) @name) @definition.variable))
(export_statement
  (lexical_declaration (variable_declarator name: (identifier) @name) @definition.constant))
; As in `describe("...", () => {...})`. Other callbacks may hold a whole library.
(call_expression
  function: (identifier)
  arguments: (arguments . (string) . [(arrow_function) (function_expression)] @local))

(import_statement source: (_) @import)
(export_statement source: (_) @import)
(call_expression
  function: (identifier) @_callee
  arguments: (arguments (string) @import)
  (#eq? @_callee "require"))
(call_expression function: (import) arguments: (arguments . (string) @import))

(call_expression function: (identifier) @reference)
(new_expression constructor: (identifier) @reference)
(member_expression object: (identifier) @reference)
(member_expression property: (property_identifier) @reference)
(arguments (identifier) @reference)
(import_specifier name: (identifier) @reference)
(import_clause (identifier) @reference)
