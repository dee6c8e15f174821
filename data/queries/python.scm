; The captures are described in docs/map.md.

(class_definition name: (identifier) @name body: (_) @body) @definition.class
(function_definition name: (identifier) @name body: (_) @body) @definition.function
(module (expression_statement (assignment left: (identifier) @name) @definition.variable))
(assignment left: (identifier) @capitals) @definition.constant
(type_alias_statement . (type [(identifier) @name (generic_type . (identifier) @name)]))
  @definition.type

(import_statement name: (dotted_name) @import)
(import_statement name: (aliased_import name: (_) @import))
(import_from_statement module_name: (_) @import)

(call function: (identifier) @reference)
(attribute object: (identifier) @reference)
(attribute attribute: (identifier) @reference)
(argument_list (identifier) @reference)
(decorator (identifier) @reference)
(type (identifier) @reference)
(dotted_name (identifier) @reference)
