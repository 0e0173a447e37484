//go:build !race

package storetest

import "github.com/graftmq/graftmq/sdk"

const largestValue = sdk.MaxBodyBytes + 2*sdk.MaxHeaderBytes
