"""The JSON schema of a study file, for editors. It accepts the short forms that the reader accepts."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from lipbnn.settings.attack import AttackSettings
from lipbnn.settings.base import as_list
from lipbnn.settings.component import Component
from lipbnn.settings.presentation import ColumnSettings
from lipbnn.settings.study import StudySettings
from lipbnn.settings.switches import as_switch

SCHEMA_FILE = "study.schema.json"

_NUMBER_AS_TEXT = {"type": "string", "pattern": "^[-+]?[0-9.]+([eE][-+]?[0-9]+| ?/ ?[0-9.]+)?$"}
"""Editors that follow YAML 1.1 read `1e-3` as text, and all read `8/255` so."""


def schema_text() -> str:
    schema = StudySettings.model_json_schema(schema_generator=_Forgiving)
    header = {"$schema": _Forgiving.schema_dialect, "title": "A lipbnn study"}
    return json.dumps(header | schema | header, indent=1, ensure_ascii=False) + "\n"


class _Forgiving(GenerateJsonSchema):
    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        strict = super().function_before_schema(schema)
        function = schema["function"]["function"]
        if function is as_list:
            return {"anyOf": [strict["items"], strict]}
        return {"anyOf": [strict, {"type": "boolean"}]} if function is as_switch else strict

    def int_schema(self, schema: Any) -> JsonSchemaValue:
        return {"anyOf": [super().int_schema(schema), _NUMBER_AS_TEXT]}

    def float_schema(self, schema: Any) -> JsonSchemaValue:
        return {"anyOf": [super().float_schema(schema), _NUMBER_AS_TEXT]}

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": ["string", "number"]} if schema.get("coerce_numbers_to_str") else super().str_schema(schema)

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        section = super().model_schema(schema)
        has_short_form = issubclass(schema["cls"], Component | AttackSettings | ColumnSettings)
        section["type"] = ["object", "string"] if has_short_form else "object"
        return section

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        """`null` removes an inherited key, so any key with a default takes it."""
        field = super().default_schema(schema)
        default = {"default": field.pop("default")} if "default" in field else {}
        return self.get_union_of_schemas([field, {"type": "null"}]) | default

    def dict_schema(self, schema: Any) -> JsonSchemaValue:
        mapping = super().dict_schema(schema)
        if isinstance(values := mapping.get("additionalProperties"), dict) and values:
            mapping["additionalProperties"] = {"anyOf": [values, {"type": "null"}]}
        return mapping

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False
