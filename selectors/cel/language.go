package cel

import (
	"regexp"
	"strings"

	"github.com/graftmq/graftmq/selectors/internal/sql"
)

// couldBeCEL reports whether a valid SQL-style selector has names, and only ones that CEL reads too.
// CEL would take props.a.b for a field of the property a, which has none.
func couldBeCEL(statement *sql.Expr) (could bool) {
	for name := range statement.Names() {
		root, rest, dotted := strings.Cut(name.Text, ".")
		if could = root == bodyVar || dotted && (root == msgVar || root == propsVar && !strings.Contains(rest, ".")); !could {
			break
		}
	}
	return could
}

var (
	quoted   = regexp.MustCompile(`'[^']*'?|"[^"]*"?`)
	sqlSigns = regexp.MustCompile(`(?i:(^|[^.\w])(AND|OR|NOT|LIKE|BETWEEN|IS)\b|\bIN\s*\()|<>|(^|[^=!<>])=($|[^=])|\b(Root\.|JMS)`)
	celSigns = regexp.MustCompile(`==|&&|\|\||[!\[{?]|\.\w+\(|\b(has|size)\(`)
	celNames = regexp.MustCompile(`\b(body|props|msg|topic)\b`)
)

// meantAsSQL guesses the language of text that is valid in neither, by what only one of them has.
func meantAsSQL(text string) bool {
	bare := quoted.ReplaceAllString(text, "''")
	lead := len(sqlSigns.FindAllString(bare, -1)) - len(celSigns.FindAllString(bare, -1))
	return lead > 0 || lead == 0 && !celNames.MatchString(bare)
}
