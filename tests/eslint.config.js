import js from '@eslint/js';
import globals from 'globals';

export default [
  { ignores: ['build*/'] },
  js.configs.recommended,
  {
    languageOptions: { ecmaVersion: 2024, globals: globals.nodeBuiltin },
    rules: {
      eqeqeq: 'error',
      'no-var': 'error',
      'prefer-const': 'error',
      'no-unused-vars': ['error', { ignoreRestSiblings: true }],
    },
  },
  // The scripts of pages, and what their tests evaluate in a browser.
  { files: ['proxy/**/*.js', 'templates/*.js', '**/graph.test.js', '**/status*.js'], languageOptions: { globals: globals.browser } },
];
