"""Writes card classes for XMage (magefree/mage), and checks them in a JVM."""
