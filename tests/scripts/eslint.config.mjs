import js from "@eslint/js";

// A page's scripts share one scope, so it is tsc that knows which names exist.
export default [
  js.configs.recommended,
  {
    languageOptions: { sourceType: "script" },
    rules: { "no-undef": "off", "no-unused-vars": ["error", { vars: "local" }], eqeqeq: "error", "no-var": "error" },
  },
];
