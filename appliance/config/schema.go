package config

import (
	"reflect"
	"strings"

	"github.com/spillway-edge/spillway/ingest/setting"
)

// field is one key of a block.
type field struct {
	key   string
	tag   reflect.StructTag
	value reflect.Value
}

// fieldsOf lists the keys of a struct, those of its inlined structs included.
func fieldsOf(block reflect.Value) []field {
	var fields []field
	for declared, value := range block.Fields() {
		switch key, _, _ := strings.Cut(declared.Tag.Get("yaml"), ","); {
		case isInline(declared):
			fields = append(fields, fieldsOf(value)...)
		case key != "" && key != "-":
			fields = append(fields, field{key, declared.Tag, value})
		}
	}
	return fields
}

func isInline(declared reflect.StructField) bool { return declared.Tag.Get("yaml") == ",inline" }

// setDefaults gives a struct and the structs inside it their defaults, inner ones first.
func setDefaults(block reflect.Value) {
	if block.Kind() != reflect.Struct {
		return
	}
	for declared, value := range block.Fields() {
		if declared.IsExported() && declared.Tag.Get("yaml") != "" {
			setDefaults(value)
		}
	}
	if defaulter, ok := reflect.TypeAssert[setting.Defaulter](block.Addr()); ok {
		defaulter.SetDefaults()
	}
}

// validate returns what a struct and its inlined structs find wrong with
// themselves. A promoted Validate method reports its faults twice.
func validate(block reflect.Value) []setting.Fault {
	var faults []setting.Fault
	for declared, value := range block.Fields() {
		if isInline(declared) && declared.IsExported() {
			faults = append(faults, validate(value)...)
		}
	}
	if validator, ok := reflect.TypeAssert[setting.Validator](block.Addr()); ok {
		faults = append(faults, validator.Validate()...)
	}
	return faults
}

func isSecret(t reflect.Type) bool {
	return t == reflect.TypeFor[setting.Secret]() || t == reflect.TypeFor[*setting.Secret]()
}

// declaredKeys lists every key below a value of type t at path. In them, [] stands
// for an entry of a list.
func declaredKeys(path string, t reflect.Type) []string {
	switch t.Kind() {
	case reflect.Pointer:
		return declaredKeys(path, t.Elem())
	case reflect.Slice:
		return declaredKeys(path+"[]", t.Elem())
	case reflect.Struct:
		var keys []string
		for _, f := range fieldsOf(reflect.New(t).Elem()) {
			key := join(path, f.key)
			keys = append(append(keys, key), declaredKeys(key, f.value.Type())...)
		}
		return keys
	default:
		return nil
	}
}

func join(path, key string) string {
	if path == "" || key == "" {
		return path + key
	}
	return path + "." + key
}

// parent returns the path of the block or list that holds path.
func parent(path string) string { return path[:max(0, strings.LastIndexAny(path, ".["))] }
