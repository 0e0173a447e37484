// Package login tests who gets in: with real brokers and plugins, an OpenID Connect issuer, OpenLDAP, and every protocol.
package login
