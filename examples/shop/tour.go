package main

import (
	"fmt"
	"os"
)

func printTour(shop, status string) {
	fmt.Printf(`The shop is at %[1]s and its status page at %[2]s
Mail and webhooks appear in the log. In another terminal:

  # Change a cart. Its reminder comes %[3]v after the last change.
  curl -X PUT -d email=ann@example.com %[1]s/carts/cart-1

  # Order it. That sends a receipt and a webhook, and withdraws the reminder.
  curl -d cart=cart-1 -d email=ann@example.com %[1]s/orders

  # Import 100 products. The reply has a path that shows the progress, and a mail follows.
  (echo sku,name,price; seq -f 'mug-%%g,Mug,9.50' 100) | curl --data-binary @- '%[1]s/imports?email=ann@example.com'

  # After that mail, export them and kill the shop in the middle. Start it again, and within
  # 20 s the log shows the export going on. Add /file to the reply's path to download it.
  curl -X POST %[1]s/exports; sleep 4; kill -9 %[4]d

`, shop, status, reminderDelay, os.Getpid())
}
