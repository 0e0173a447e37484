// Package selectors holds the built-in selector plugins, sql92 and cel, and the tests that they must
// both pass. docs/selectors.md describes their languages.
package selectors
