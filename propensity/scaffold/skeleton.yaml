# Settings that all products share. Each product has a file of its own, such as products/deposit.yaml:
#
#   table: {path: data/contacts.csv, target: bought, id: customer_id}
#   cutoff: {recall: 0.9}

# What one contact costs, for a cutoff by profit.
# channels:
#   sms: {cost: 0.04}
#   email: {cost: 0.001}

# Settings for every product that leaves them out.
# product_defaults:
#   cutoff: {recall: 0.9}
