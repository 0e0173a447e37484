package admin

import (
	"fmt"
	"iter"
)

func either[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func yesOrNo(condition bool) string { return either(condition, "YES", "NO") }

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func only[T any](all iter.Seq[T], keep func(T) bool) iter.Seq[T] {
	return func(yield func(T) bool) {
		for item := range all {
			if keep(item) && !yield(item) {
				return
			}
		}
	}
}

func mapped[T, U any](all iter.Seq[T], convert func(T) U) iter.Seq[U] {
	return func(yield func(U) bool) {
		for item := range all {
			if !yield(convert(item)) {
				return
			}
		}
	}
}
